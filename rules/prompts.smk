rule freeze_prompts:
    """Draw a task's prompts, splits and donors."""
    input:
        unpack(lambda w: study.exported(w.task, "architecture", "tokenizer")),
    output:
        prompts=TASK / "prompts.h5",
    log:
        LOGS / "freeze_prompts/{task}.log",
    wildcard_constraints:
        task=TEMPLATE_TASKS,
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step(
            "freeze_prompts",
            lambda w: cfg.prompts.model_dump() | study.template_settings(w.task),
        ),
    shell:
        RUN_STEP
