rule freeze_prompts:
    """Draw a task's prompts, splits and donors."""
    input:
        unpack(lambda w: study.exported(w.task, "architecture", "tokenizer")),
        words=lambda w: study.word_lists(w.task),
    output:
        prompts=TASK / "prompts.h5",
    log:
        LOGS / "freeze_prompts/{task}.log",
    conda:
        ENV
    params:
        launch=launch,
        step=step(
            "freeze_prompts",
            lambda w: cfg.prompts.model_dump() | {"builder": TASKS[w.task].builder},
        ),
    shell:
        RUN_STEP
