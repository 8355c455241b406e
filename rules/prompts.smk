use rule step as freeze_prompts with:
    """Draw a task's prompts, splits and donors."""
    input:
        model_files("architecture", "tokenizer"),
    output:
        prompts=TASK / "prompts.h5",
    wildcard_constraints:
        task=TEMPLATE_TASKS,
    params:
        settings=lambda w: cfg.prompts.model_dump() | study.template_settings(w.task),
        given=lambda w: study.word_lists(w.task),
