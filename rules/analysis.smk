rule compute_scores:
    """Compute every metric for every circuit and prompt."""
    input:
        prompts=TASK / "prompts.h5",
        shards=lambda w: study.shard_files(w.task),
    output:
        scores=TASK / "scores.h5",
    log:
        LOGS / "compute_scores/{task}.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step("compute_scores", lambda w: {"metrics": study.metrics}),
    shell:
        RUN_STEP


rule find_pairs:
    """Pair equal-size circuits, and order each pair by Q and by F."""
    input:
        scores=TASK / "scores.h5",
        circuits=lambda w: study.circuit_files(w.task),
    output:
        pairs=TASK / "pairs.h5",
    log:
        LOGS / "find_pairs/{task}.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step("find_pairs", lambda w: study[w.task].tolerance),
    shell:
        RUN_STEP


rule bootstrap_pairs:
    """Resample the prompts, to see which misrankings are more than noise."""
    input:
        scores=TASK / "scores.h5",
        pairs=TASK / "pairs.h5",
    output:
        bootstrap=TASK / "bootstrap.h5",
    log:
        LOGS / "bootstrap_pairs/{task}.log",
    conda:
        ENV
    threads: 1
    resources:
        **needs(estimates.bootstrap),
    params:
        launch=launch,
        step=step(
            "bootstrap_pairs",
            lambda w: {
                "draws": study[w.task].suite.bootstrap_draws,
                **cfg.bootstrap.model_dump(),
                **study[w.task].tolerance,
            },
        ),
    shell:
        RUN_STEP


rule write_tables:
    """Gather every task's results into the tables."""
    input:
        **study.task_files(study.tasks, "scores", "pairs", "bootstrap"),
    output:
        circuits=table("circuits"),
        scores=table("scores"),
        anchors=table("anchors"),
        bands=table("bands"),
        misranking=table("misranking"),
        misranking_by_band=table("misranking_by_band"),
        misranked_pairs=table("misranked_pairs"),
        deficits=table("deficits"),
        metric_errors=table("metric_errors"),
        metric_overlap=table("metric_overlap"),
        discovery=table("discovery"),
        discovery_runs=table("discovery_runs"),
        discovery_misranking=table("discovery_misranking"),
    log:
        LOGS / "write_tables.log",
    conda:
        ENV
    threads: 1
    resources:
        **needs(estimates.tables),
    params:
        launch=launch,
        step=step(
            "write_tables",
            lambda w: {
                "tasks": [
                    [key, plan.labels | {"methods": plan.methods}]
                    for key, plan in study.plans.items()
                ],
                "bands": cfg.edits.bands,
                "large_deficit_pp": cfg.analysis.large_deficit_pp,
            },
        ),
    shell:
        RUN_STEP
