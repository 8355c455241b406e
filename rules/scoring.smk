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


use rule step as score_controls with:
    """Run the complement of one of a user's circuits, and random circuits of its size."""
    input:
        model_files(),
        prompts=CACHES["prompts"],
        test=CACHES["test"],
        circuits=TASK / "circuits/{shard}.json",
    output:
        controls=TASK / "controls/{shard}.h5",
    params:
        settings=lambda w: study.model_settings(w.task),
