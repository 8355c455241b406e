rule freeze_prompts:
    """Draw a task's prompts, splits and donors."""
    input:
        unpack(lambda w: study.exported(w.task, "architecture", "tokenizer")),
        words=lambda w: study.word_lists(w.task),
    output:
        prompts=TASK / "prompts.h5",
    log:
        LOGS / "freeze_prompts/{task}.log",
    wildcard_constraints:
        task=TEMPLATE_TASKS,
    conda:
        ENV
    params:
        launch=launch,
        step=step(
            "freeze_prompts",
            lambda w: cfg.prompts.model_dump() | {"builder": study[w.task].spec.builder},
        ),
    shell:
        RUN_STEP
