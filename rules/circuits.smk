rule load_reference:
    """Check a task's reference, and add the empty and full circuits."""
    input:
        unpack(lambda w: study.exported(w.task, "architecture")),
        reference=study.resources / "references/{task}.txt",
    output:
        circuits=TASK / "circuits/reference.json",
    log:
        LOGS / "load_reference/{task}.log",
    conda:
        ENV
    params:
        launch=launch,
        step=step("load_reference"),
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
            },
        ),
    shell:
        RUN_STEP
