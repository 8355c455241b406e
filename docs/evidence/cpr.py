"""What CPR rewards: the size curves of three searches on IOI, in one table and one figure."""

from typing import NamedTuple

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from misrank.report.style import METHOD_STYLES, MISRANKED, TEXT, add_legend, new_figure, tidy
from pooled import Evidence


class Search(NamedTuple):
    study: str
    method: str
    colour: str
    marker: str


SEARCHES = {
    "Anneal, trained on KL": Search("cpr_kl", "anneal", *METHOD_STYLES["anneal"]),
    "EAP-IG": Search("cpr_kl", "eap_ig", *METHOD_STYLES["eap_ig"]),
    "Anneal, trained on the logit difference": Search("cpr_ld", "anneal", MISRANKED, "o"),
}
_PANELS = {
    "faithfulness": "logit difference, from the empty circuit's (0) to the model's (1)",
    "q": "same answer (Q)",
    "top_token": "same top token",
    "kl_recovered": "KL recovered",
}


def _rows(evidence: Evidence, table: str) -> pd.DataFrame:
    """Of the logit difference, which is MIB's metric."""
    by_search = {
        title: evidence.table_of(search.study, table).query(
            f"name == '{search.method}' and metric == 'ld'"
        )
        for title, search in SEARCHES.items()
    }
    return pd.concat(by_search, names=["search", None]).reset_index("search")


def cpr_curves(evidence: Evidence) -> pd.DataFrame:
    """Ranked by signed score, as MIB ranks for CPR."""
    return _rows(evidence, "curves").query("ranking == 'signed'")


def cpr_areas(evidence: Evidence) -> pd.DataFrame:
    """By search. As in MIB, CMD is of the curve that is ranked by magnitude."""
    areas = _rows(evidence, "areas").set_index("search")
    cpr, cmd = (
        areas[areas["mib"] == name.upper()][[name, f"{name}_low", f"{name}_high"]]
        for name in ("cpr", "cmd")
    )
    return cpr.join(cmd)


def cpr_figure(curves: pd.DataFrame, areas: pd.DataFrame) -> Figure:
    figure = new_figure(4.4)
    key: dict[str, Artist] = {}
    for axes, (column, title) in zip(figure.subplots(2, 2).flat, _PANELS.items(), strict=True):
        for name, search in SEARCHES.items():
            curve, colour = curves[curves["search"] == name], search.colour
            share, low, high = curve["share"], curve[f"{column}_low"], curve[f"{column}_high"]
            axes.fill_between(share, low, high, color=colour, alpha=0.18, lw=0)
            (line,) = axes.plot(share, curve[column], color=colour, marker=search.marker, ms=3)
            key[f"{name}: CPR {areas['cpr'][name]:.2f}, CMD {areas['cmd'][name]:.2f}"] = line
        axes.axhline(1, color="0.6", lw=0.8, zorder=1)
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        if column != "faithfulness":
            axes.yaxis.set_major_formatter("{x:.0%}")
        axes.set_xlabel("share of the edges that is kept", size=TEXT)
        tidy(axes, title=title.replace(", from", ",\nfrom"))
    add_legend(figure, key, most_columns=1)
    return figure
