REPLICATION = RESULTS / "replication"
REDRAWN = TASK / "redrawn/{seed}_{donors}"  # a task's prompts under another seed or other donors
HUMAN = study.of_suite("human")


rule compare_with_paper:
    """Set our figures beside the paper's."""
    input:
        **study.task_files(HUMAN + CASES, "scores", "pairs"),
        restoration=TABLES / "restoration.csv",
        restoration_attempts=TABLES / "restoration_attempts.csv",
    output:
        replication=REPLICATION / "replication.csv",
    params:
        settings=study.resampling_settings(HUMAN + CASES),
    shell:
        RUN


rule plot_replication:
    """Draw our misranking rates beside the paper's."""
    input:
        replication=REPLICATION / "replication.csv",
    output:
        figure=REPLICATION / "replication.png",
    shell:
        RUN


rule redraw_prompts:
    """Draw a task's prompts under another seed, or with other donors."""
    input:
        model_files("architecture", "tokenizer"),
    output:
        prompts=REDRAWN / "prompts.h5",
    wildcard_constraints:
        task=TEMPLATE_TASKS,
    params:
        step="freeze_prompts",
        settings=lambda w: study.template_settings(w.task)
        | {"seed": int(w.seed), "donors": w.donors},
        given=lambda w: study.word_lists(w.task),
    shell:
        RUN


rule cache_redrawn:
    """Store their intact run."""
    input:
        model_files(),
        prompts=REDRAWN / "prompts.h5",
    output:
        activations=REDRAWN / "activations/{split}.h5",
    params:
        step="cache_activations",
        settings=lambda w: study.model_settings(w.task),
    shell:
        RUN


rule score_redrawn:
    """Run a task's circuits on one split of redrawn prompts, under resampling alone."""
    input:
        model_files(),
        unpack(lambda w: {w.split: str(REDRAWN / "activations/{split}.h5").format(**w)}),
        prompts=REDRAWN / "prompts.h5",
        circuits=lambda w: study.circuit_files(
            w.task, study[w.task].methods if int(w.seed) == cfg.prompts.seed else ["edit"]
        ),
    output:
        logits=REDRAWN / "logits/{split}.h5",
    params:
        step="score_circuits",
        settings=lambda w: study.model_settings(w.task) | {"interventions": ["resample"]},
    shell:
        RUN


rule requalify_pairs:
    """Count the misrankings that survive when Q takes counterfactual donors."""
    input:
        **study.task_files(HUMAN, "scores", "pairs", "bootstrap"),
        prompts=expand(
            REDRAWN / "prompts.h5", task=HUMAN, seed=cfg.prompts.seed, donors="counterfactual"
        ),
        shards=expand(
            REDRAWN / "logits/test.h5", task=HUMAN, seed=cfg.prompts.seed, donors="counterfactual"
        ),
    output:
        counterfactual_q=REPLICATION / "counterfactual_q.csv",
    params:
        settings=study.resampling_settings(HUMAN),
    shell:
        RUN


rule vary_greater_than:
    """Repeat Greater-Than under resampling on fresh prompts, and under other conventions."""
    input:
        **{
            f"{donors}_{name}": expand(
                REDRAWN / path,
                task="greater_than",
                seed=cfg.replication.prompt_seeds,
                donors=donors,
            )
            for donors in ("same_split", "counterfactual")
            for name, path in {
                "prompts": "prompts.h5",
                "validation": "logits/validation.h5",
                "test": "logits/test.h5",
            }.items()
        },
        circuits=lambda w: study.circuit_files("greater_than", ["edit"]),
    output:
        greater_than_samples=REPLICATION / "greater_than_samples.csv",
    params:
        settings=lambda w: study.resampling_settings(["greater_than"])
        | cfg.replication.model_dump(),
    shell:
        RUN
