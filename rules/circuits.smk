rule load_reference:
    """Check a task's reference, and add the empty and full circuits."""
    input:
        unpack(lambda w: study.exported(w.task, "architecture")),
        reference=study.resources / "references/{task}.txt",
    output:
        circuits=TASK / "circuits/reference.json",
    log:
        LOGS / "load_reference/{task}.log",
    wildcard_constraints:
        task=tasks_of("human"),
    conda:
        ENV
    params:
        launch=launch,
        step=step("load_reference", lambda w: {"graph": str(GRAPHS[TASKS[w.task].model])}),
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
    conda:
        ENV
    params:
        launch=launch,
        step=step(
            "edit_reference",
            lambda w: {
                "seeds": study.edit_blocks(w.task)[w.block],
                "bands": sorted(cfg.edits.bands, key=str),
                "seed_offset": study.suite(w.task).edit_seed_offset,
            },
        ),
    shell:
        RUN_STEP
