REPLICATION = RESULTS / "replication"
REDRAWN = TASK / "redrawn/{seed}_{donors}"  # a task's prompts under another seed or other donors
HUMAN = study.of_suite("human")


wildcard_constraints:
    seed="[0-9]+",
    donors="same_split|counterfactual",


rule compare_with_paper:
    """Set our figures beside the paper's."""
    input:
        **study.task_files(HUMAN + CASES, "scores", "pairs"),
        restoration=TABLES / "restoration.csv",
        restoration_attempts=TABLES / "restoration_attempts.csv",
    output:
        replication=REPLICATION / "replication.csv",
    log:
        LOGS / "compare_with_paper.log",
    conda:
        ENV
    threads: 1
    resources:
        **needs(estimates.tables),
    params:
        launch=launch,
        step=step(
            "compare_with_paper",
            lambda w: study.replication_settings(HUMAN + CASES)
            | {"resources": {"figures": ["paper_figures.csv"]}},
        ),
    shell:
        RUN_STEP


rule plot_replication:
    """Draw our misranking rates beside the paper's."""
    input:
        replication=REPLICATION / "replication.csv",
    output:
        figure=REPLICATION / "replication.png",
    log:
        LOGS / "plot_replication.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step("plot_replication", lambda w: {"resources": {"figures": ["paper_figures.csv"]}}),
    shell:
        RUN_STEP


use rule freeze_prompts as redraw_prompts with:
    output:
        prompts=REDRAWN / "prompts.h5",
    log:
        LOGS / "redraw_prompts/{task}/{seed}_{donors}.log",
    params:
        launch=launch,
        step=step(
            "freeze_prompts",
            lambda w: cfg.prompts.model_dump()
            | study.template_settings(w.task)
            | {"seed": int(w.seed), "donors": w.donors},
        ),


use rule cache_activations as cache_redrawn with:
    input:
        unpack(model_files),
        prompts=REDRAWN / "prompts.h5",
    output:
        activations=REDRAWN / "activations/{split}.h5",
    log:
        LOGS / "cache_redrawn/{task}/{seed}_{donors}/{split}.log",


rule score_redrawn:
    """Run a task's circuits on one split of redrawn prompts, under resampling alone."""
    input:
        unpack(model_files),
        unpack(lambda w: {w.split: str(REDRAWN / "activations/{split}.h5").format(**w)}),
        prompts=REDRAWN / "prompts.h5",
        circuits=lambda w: study.circuit_files(
            w.task, study[w.task].methods if int(w.seed) == cfg.prompts.seed else ["edit"]
        ),
    output:
        logits=REDRAWN / "logits/{split}.h5",
    log:
        LOGS / "score_redrawn/{task}/{seed}_{donors}/{split}.log",
    priority: LONG
    conda:
        ENV
    threads: cfg.compute.threads
    resources:
        **needs(estimates.shard),
    params:
        launch=launch,
        step=step(
            "score_circuits",
            lambda w: study.model_settings(w.task)
            | {"full_logits": False, "interventions": ["resample"]},
        ),
    shell:
        RUN_STEP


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
    log:
        LOGS / "requalify_pairs.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step("requalify_pairs", lambda w: study.replication_settings(HUMAN)),
    shell:
        RUN_STEP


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
    log:
        LOGS / "vary_greater_than.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step(
            "vary_greater_than",
            lambda w: study.replication_settings(["greater_than"]) | cfg.replication.model_dump(),
        ),
    shell:
        RUN_STEP
