rule cache_mean_bank:
    """Average every source's output over the bank."""
    input:
        unpack(model_files),
        prompts=TASK / "prompts.h5",
    output:
        mean_bank=TASK / "mean_bank.h5",
    log:
        LOGS / "cache_mean_bank/{task}.log",
    conda:
        ENV
    threads: cfg.compute.threads
    resources:
        **needs(estimates.cache),
    params:
        launch=launch,
        step=step("cache_mean_bank", lambda w: study.model_settings(w.task)),
    shell:
        RUN_STEP


rule cache_activations:
    """Store the intact run of a split's prompts and donors."""
    input:
        unpack(model_files),
        prompts=TASK / "prompts.h5",
    output:
        activations=TASK / "activations/{split}.h5",
    log:
        LOGS / "cache_activations/{task}/{split}.log",
    conda:
        ENV
    threads: cfg.compute.threads
    resources:
        **needs(estimates.cache),
    params:
        launch=launch,
        step=step("cache_activations", lambda w: study.model_settings(w.task)),
    shell:
        RUN_STEP
