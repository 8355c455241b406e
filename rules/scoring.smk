rule score_circuits:
    """A shard: run some circuits on both splits, under every intervention."""
    input:
        unpack(model_files),
        **CACHES,
        circuits=TASK / "circuits/{shard}.json",
    output:
        logits=TASK / "logits/{shard}.h5",
    log:
        LOGS / "score_circuits/{task}/{shard}.log",
    conda:
        ENV
    threads: cfg.compute.threads
    resources:
        **needs(estimates.shard),
    params:
        launch=launch,
        step=step(
            "score_circuits", lambda w: study.model_settings(w.task) | cfg.scoring.model_dump()
        ),
    shell:
        RUN_STEP
