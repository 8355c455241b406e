SUMMARISED = ["misranking", "regret", "anchors", "restoration_summary", "restoration_cohort"]
SEARCHED = study.where(lambda task: task.discovery.methods)
# What each figure is of, by its path.
CIRCUIT_FIGURES, GRAPH_FIGURES = (
    {path: caption for own in by_task.values() for _, path, caption in own.figures}
    for by_task in (DRAWN_CIRCUITS, DRAWN_GRAPHS)
)
CURVE_FIGURES = {
    study.path(f"figures/curves/{task}/{name}.png"): f"curves under {name}, {study[task].label}"
    for task in curves.tasks
    for name in cfg.curves.interventions
} | GRAPH_FIGURES


use rule step as plot_bands with:
    """Draw misranking by edit band."""
    input:
        misranking_by_band=TABLES / "misranking_by_band.csv",
    output:
        figure=shown(
            "figures/bands/{metric}.png",
            "plot_bands",
            "Misranking by edit band",
            metric="{metric}",
        ),
    params:
        settings={"titles": study.titles},


use rule step as plot_scatter with:
    """Draw faithfulness against quality."""
    input:
        circuits=TABLES / "circuits.csv",
        scores=TABLES / "scores.csv",
        misranked_pairs=TABLES / "misranked_pairs.csv",
        misranking=TABLES / "misranking.csv",
        regret=TABLES / "regret.csv",
    output:
        figure=shown(
            "figures/scatter/{task}.png",
            "plot_scatter",
            "Faithfulness against quality",
            task="{task}",
        ),
    params:
        settings=lambda w: {"title": study[w.task].spec.title, "task": study[w.task].name},


use rule step as plot_methods with:
    """Draw the discovery methods side by side."""
    input:
        misranking=TABLES / "misranking.csv",
        discovery=TABLES / "discovery.csv",
    output:
        figure=shown(
            "figures/methods/{metric}.png", "plot_methods", "Discovery methods", metric="{metric}"
        ),
    params:
        settings={"titles": study.titles},


use rule step as plot_restoration with:
    """Draw the repair rate beside both controls."""
    input:
        restoration_summary=TABLES / "restoration_summary.csv",
    output:
        figure=shown(
            "figures/restoration.png", "plot_restoration", "Context restoration", figure="rates"
        ),


use rule step as summarise with:
    """Write the short account that ends a run."""
    input:
        **{name: TABLES / f"{name}.csv" for name in SUMMARISED if study.tasks},
        texts=[RESULTS / "tasks/verdicts.json"] * bool(study.tasks)
        + [RESULTS / "tasks/curves.json"] * bool(curves.tasks),
    output:
        summary=shown("summary.txt", "summary", "Findings", file="summary"),
    params:
        settings={
            "metric": study.metrics[0],
            "titles": study.titles,
            "weights": {plan.name: plan.weights for plan in study.plans.values()},
            "seeds": len(cfg.edits.seeds),
        },


use rule step as write_report with:
    """Put the findings, figures, tables and worst pairs on one offline page."""
    input:
        **study.task_files(study.tasks, "scores", "prompts"),
        summary=RESULTS / "summary.txt",
        tables=ALL_TABLES,
        scatter=expand(rules.plot_scatter.output, task=study.tasks),
        bands=expand(rules.plot_bands.output, metric=study.metrics if EDITED else []),
        methods=expand(rules.plot_methods.output, metric=study.metrics if SEARCHED else []),
        drawings=list(CIRCUIT_FIGURES),
        curves=list(CURVE_FIGURES),
        restoration=rules.plot_restoration.output if study.restored_suites else [],
    output:
        report=RESULTS / "report.html",
    params:
        settings={
            "tasks": {key: study[key].labels for key in study.tasks},
            "titles": study.titles,
            "captions": {
                study.name(p): own for p, own in (CIRCUIT_FIGURES | CURVE_FIGURES).items()
            },
        },
