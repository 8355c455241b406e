use rule step as score_circuits with:
    """A shard: run some circuits on both splits, under every intervention."""
    input:
        model_files(),
        **CACHES,
        circuits=TASK / "circuits/{shard}.json",
    output:
        logits=TASK / "logits/{shard}.h5",
    params:
        settings=lambda w: study.model_settings(w.task) | cfg.scoring.model_dump(),
