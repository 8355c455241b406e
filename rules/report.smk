ALL_TABLES = [
    str(path)
    for writer in (
        rules.write_tables,
        rules.write_case_tables,
        rules.write_restoration_tables,
        rules.write_verdicts,
    )
    for path in writer.output
    if path.endswith(".csv")
]


rule plot_bands:
    """Draw misranking by edit band."""
    input:
        misranking_by_band=TABLES / "misranking_by_band.csv",
    output:
        figure=report(
            RESULTS / "figures/bands/{metric}.png",
            "../resources/captions/plot_bands.rst",
            category="Misranking by edit band",
            labels={"metric": "{metric}"},
        ),
    log:
        LOGS / "plot_bands/{metric}.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step("plot_bands", lambda w: {"titles": study.titles}),
    shell:
        RUN_STEP


rule plot_scatter:
    """Draw faithfulness against quality."""
    input:
        circuits=TABLES / "circuits.csv",
        scores=TABLES / "scores.csv",
        misranked_pairs=TABLES / "misranked_pairs.csv",
    output:
        figure=report(
            RESULTS / "figures/scatter/{task}.png",
            "../resources/captions/plot_scatter.rst",
            category="Faithfulness against quality",
            labels={"task": "{task}"},
        ),
    log:
        LOGS / "plot_scatter/{task}.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step(
            "plot_scatter",
            lambda w: {"title": study[w.task].spec.title, "task": study[w.task].name},
        ),
    shell:
        RUN_STEP


rule plot_methods:
    """Draw the discovery methods side by side."""
    input:
        misranking=TABLES / "misranking.csv",
        discovery=TABLES / "discovery.csv",
    output:
        figure=report(
            RESULTS / "figures/methods/{metric}.png",
            "../resources/captions/plot_methods.rst",
            category="Discovery methods",
            labels={"metric": "{metric}"},
        ),
    log:
        LOGS / "plot_methods/{metric}.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step("plot_methods", lambda w: {"titles": study.titles}),
    shell:
        RUN_STEP


rule plot_restoration:
    """Draw the repair rate beside both controls."""
    input:
        restoration_summary=TABLES / "restoration_summary.csv",
    output:
        figure=report(
            RESULTS / "figures/restoration.png",
            "../resources/captions/plot_restoration.rst",
            category="Context restoration",
            labels={"figure": "rates"},
        ),
    log:
        LOGS / "plot_restoration.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step("plot_restoration"),
    shell:
        RUN_STEP


rule summarise:
    """Write the short account that ends a run."""
    input:
        misranking=TABLES / "misranking.csv",
        anchors=TABLES / "anchors.csv",
        texts=RESULTS / "tasks/verdicts.json",
        restoration_summary=TABLES / "restoration_summary.csv",
        restoration_cohort=TABLES / "restoration_cohort.csv",
    output:
        summary=report(
            RESULTS / "summary.txt",
            "../resources/captions/summary.rst",
            category="Findings",
            labels={"file": "summary"},
        ),
    log:
        LOGS / "summarise.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step(
            "summarise",
            lambda w: {
                "metric": study.metrics[0],
                "titles": study.titles,
                "seeds": len(cfg.edits.seeds),
            },
        ),
    shell:
        RUN_STEP


rule write_report:
    """Put the findings, figures, tables and worst pairs on one offline page."""
    input:
        **study.task_files(study.tasks, "scores", "prompts"),
        summary=RESULTS / "summary.txt",
        tables=ALL_TABLES,
        scatter=expand(rules.plot_scatter.output, task=study.tasks),
        bands=expand(
            rules.plot_bands.output, metric=study.metrics if study.where(lambda t: t.edits) else []
        ),
        methods=expand(rules.plot_methods.output, metric=study.metrics if DISCOVERING else []),
        restoration=rules.plot_restoration.output if study.restored_suites else [],
    output:
        report=RESULTS / "report.html",
    log:
        LOGS / "write_report.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step(
            "write_report",
            lambda w: {
                "tasks": {
                    key: plan.labels | {"title": plan.spec.title}
                    for key, plan in study.plans.items()
                },
                "resources": {"captions": [f"captions/{Path(p).stem}.rst" for p in ALL_TABLES]},
                "template": sha256(PACKAGE / "report/page.html"),
            },
        ),
    shell:
        RUN_STEP
