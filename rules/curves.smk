SWEEPS = TASK / "curves/{intervention}"


use rule read_prompts as read_curve_prompts with:
    """Read a user's prompt file without dealing it into validation and test."""
    output:
        prompts=TASK / "curves/prompts.h5",
    params:
        step="read_prompts",
        settings=lambda w: curves.reading_settings(w.task),


use rule step as score_graph with:
    """Cut one of a user's graphs to each size, and score those circuits."""
    input:
        model_files(),
        prompts=lambda w: curves.prompts(w.task),
    output:
        sweeps=SWEEPS / "user/{name}.h5",
    params:
        step="score_curve",
        settings=curves.scoring_settings,
        given=lambda w: {"graph": study[w.task].graph_files[w.name]},


use rule step as score_search with:
    """The same for a block of a method's searches."""
    input:
        model_files(),
        prompts=lambda w: curves.prompts(w.task),
        searches=TASK / "discovery/{method}/{block}.h5",
    output:
        sweeps=SWEEPS / "{method}/{block}.h5",
    params:
        step="score_curve",
        settings=curves.scoring_settings,


use rule step as write_curves with:
    """Work out the curves and their areas, and decide between them."""
    input:
        **curves.inputs(),
    output:
        **tables_of("write_curves"),
        accounts=RESULTS / "tasks/curves.json",
    params:
        settings=curves.table_settings(),


use rule step as plot_curves with:
    """Draw faithfulness and Q against size."""
    input:
        curves=TABLES / "curves.csv",
    output:
        **drawn(
            "figures/curves/{task}/{intervention}",
            "plot_curves",
            "Size curves",
            task="{task}",
            intervention="{intervention}",
        ),
    params:
        settings=lambda w: curves.figure_settings(w.task),
