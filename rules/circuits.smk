rule load_reference:
    """Check a task's reference, and add the empty and full circuits."""
    input:
        unpack(lambda w: study.exported(w.task, "architecture")),
    output:
        circuits=TASK / "circuits/reference.json",
    log:
        LOGS / "load_reference/{task}.log",
    wildcard_constraints:
        task=study.pattern(study.of_suite("human")),
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step(
            "load_reference",
            lambda w: {
                "graph": str(SHAPES[study[w.task].spec.model].graph),
                "resources": {"reference": [f"references/{w.task}.txt"]},
            },
        ),
    shell:
        RUN_STEP


rule edit_reference:
    """Draw the candidate masks of a block of seeds."""
    input:
        reference=TASK / "circuits/reference.json",
    output:
        circuits=TASK / "circuits/edit/{block}.json",
    log:
        LOGS / "edit_reference/{task}/{block}.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step(
            "edit_reference",
            lambda w: {
                "seeds": study[w.task].blocks("edit")[w.block],
                "bands": sorted(cfg.edits.bands, key=str),
                "seed_offset": study[w.task].suite.edit_seed_offset,
            },
        ),
    shell:
        RUN_STEP
