rule export_model:
    """Export a model through TransformerLens, and verify it."""
    input:
        source=lambda w: study.folder_files(study.sources[w.model]),
    output:
        architecture=RESULTS / "models/{model}/architecture.json",
        weights=RESULTS / "models/{model}/weights.safetensors",
        tokenizer=RESULTS / "models/{model}/tokenizer.json",
    log:
        LOGS / "export_model/{model}.log",
    priority: FETCH
    conda:
        ENV
    threads: cfg.compute.threads
    resources:
        **needs(estimates.export),
    params:
        launch=launch,
        step=step("export_model", lambda w: {"source": study.sources[w.model]}),
    shell:
        RUN_STEP
