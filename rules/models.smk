rule export_model:
    """Export a model through TransformerLens, and verify it."""
    output:
        architecture=RESULTS / "models/{model}/architecture.json",
        weights=RESULTS / "models/{model}/weights.safetensors",
        tokenizer=RESULTS / "models/{model}/tokenizer.json",
    params:
        settings=lambda w: {
            "hub_name": None if study.model_folder(w.model) else study.sources[w.model]
        },
        given=lambda w: {"folder": study.model_folder(w.model)},
    shell:
        RUN
