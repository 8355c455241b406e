SEARCHED = study.where(lambda task: task.discovery.methods)
# What each figure is of, by its path.
CIRCUIT_FIGURES, GRAPH_FIGURES = (
    {path: f"a drawing of {of}" for drawn in by_task.values() for _, path, of in drawn.figures}
    for by_task in (DRAWN_CIRCUITS, DRAWN_GRAPHS)
)
CURVE_FIGURES = {
    study.path(
        f"figures/curves/{task}/{name}.png"
    ): f"curves under {name} ablation, {study.heading(task)}"
    for task in curves.tasks
    for name in cfg.curves.interventions
} | GRAPH_FIGURES
if finder:
    CURVE_FIGURES[study.path(f"figures/curves/{finder.task}/resample.png")] = (
        f"each method's circuits by size, {study.heading(finder.task)}"
    )
if examiner:
    CIRCUIT_FIGURES |= examiner.node_figures()
FIGURES = [
    *CIRCUIT_FIGURES,
    *CURVE_FIGURES,
    *(study.path(f"figures/scatter/{task}.png") for task in study.tasks),
    *(study.path(f"figures/bands/{metric}.png") for metric in study.metrics if EDITED),
    *(study.path(f"figures/methods/{metric}.png") for metric in study.metrics if SEARCHED),
    *([study.path("figures/restoration.png")] if study.restored_suites else []),
]
# The keys are the inputs' names, which provenance records hold.
VERDICT_FILES = {
    "circuits_accounts": [RESULTS / "tasks/verdicts.json"] if study.tasks else [],
    "curves_accounts": [RESULTS / "tasks/curves.json"] if curves.tasks else [],
    "found_verdicts": finder.verdicts if finder else [],
    "examined_verdicts": examiner.verdicts if examiner else [],
}
FINDINGS = {
    "subjects": [[plan.name, list(plan.subject)] for plan in study.plans.values()],
    "confidence": cfg.bootstrap.confidence,
    "recommended_files": {study[task].name: curves.recommended(task) for task in curves.tasks},
    "trimmed_files": examiner.trimmed if examiner else [],
}


use rule step as plot_bands with:
    """Draw misranking by edit band."""
    input:
        misranking_by_band=TABLES / "misranking_by_band.csv",
        bands=TABLES / "bands.csv",
    output:
        **drawn(
            "figures/bands/{metric}",
            "plot_bands",
            "Misranking by edit band",
            metric="{metric}",
        ),
    log:
        LOGS / "plot_bands/{metric}.log",
    params:
        **job(
            "plot_bands",
            settings={"titles": study.titles},
        ),


use rule step as plot_scatter with:
    """Draw faithfulness against quality."""
    input:
        circuits=TABLES / "circuits.csv",
        scores=TABLES / "scores.csv",
        misranked_pairs=TABLES / "misranked_pairs.csv",
        misranking=TABLES / "misranking.csv",
    output:
        **drawn(
            "figures/scatter/{task}",
            "plot_scatter",
            "Faithfulness against quality",
            task="{task}",
        ),
    log:
        LOGS / "plot_scatter/{task}.log",
    params:
        **job(
            "plot_scatter",
            settings=lambda w: {"title": study.heading(w.task), "task": study[w.task].name},
        ),


use rule step as plot_methods with:
    """Draw the discovery methods side by side."""
    input:
        misranking=TABLES / "misranking.csv",
        discovery=TABLES / "discovery.csv",
    output:
        **drawn("figures/methods/{metric}", "plot_methods", "Discovery methods", metric="{metric}"),
    log:
        LOGS / "plot_methods/{metric}.log",
    params:
        **job(
            "plot_methods",
            settings={"titles": study.titles},
        ),


use rule step as plot_restoration with:
    """Draw the repair rate beside both controls."""
    input:
        restoration_summary=TABLES / "restoration_summary.csv",
    output:
        **drawn("figures/restoration", "plot_restoration", "Context restoration", figure="rates"),
    log:
        LOGS / "plot_restoration.log",
    params:
        **job("plot_restoration"),


use rule step as summarise with:
    """Write the short summary that ends a run."""
    input:
        **VERDICT_FILES,
        tables=[path for path in ALL_TABLES if path.stem in study_verdicts.TABLES],
    output:
        summary=shown("summary.txt", "summary", "Findings", file="summary"),
    log:
        LOGS / "summarise.log",
    params:
        **job(
            "summarise",
            settings=FINDINGS,
        ),


use rule step as write_report with:
    """Put the findings, figures and tables on one offline page."""
    input:
        **VERDICT_FILES | study.task_files(study.tasks, "scores", "prompts"),
        summary=RESULTS / "summary.txt",
        tables=ALL_TABLES,
        figures=FIGURES,
        pdfs=[path.removesuffix(".png") + ".pdf" for path in FIGURES],
    output:
        report=RESULTS / "report.html",
    log:
        LOGS / "write_report.log",
    params:
        **job(
            "write_report",
            settings={
                **FINDINGS,
                "commits": sorted(study.hub_commits().values()),
                "tasks": {key: study[key].name for key in study.tasks},
                "curve_tasks": {key: task.name for key, task in study.plans.items()},
                "captions": {
                    study.name(path): of for path, of in (CIRCUIT_FIGURES | CURVE_FIGURES).items()
                },
            },
        ),
