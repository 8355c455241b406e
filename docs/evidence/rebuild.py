"""`make evidence`: write the published tables, figures and numbers from the archives.

With `--check` it writes nothing, and fails if what is there differs.
"""

import re
import sys
import tempfile
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.image import imread

from cpr import cpr_areas, cpr_curves, cpr_figure
from misrank.paper.plot import replication_figure
from misrank.paper.sample_size import sample_size_figure
from misrank.report.labels import METHOD_TITLES
from misrank.report.restoration import restoration_figure
from misrank.report.style import save
from misrank.storage.tables import read_table
from misrank.tasks.registry import TASKS
from misrank.workflow.recompute import matches
from pooled import Evidence
from quoted import quoted
from strong_search import contest_figure, contests, misrankings
from studies import HERE, ROOT, STUDIES

_IN_README = re.compile("(?<=<!-- make evidence -->\n).*(?=<!-- end -->)", re.DOTALL)


def png(figure: Figure) -> bytes:
    save(figure, file := BytesIO())
    return file.getvalue()


def published(evidence: Evidence) -> Iterator[tuple[str, bytes]]:
    tables = {"replication": evidence.replication()}
    tables |= {name: evidence.large(name) for name in ("sample_size", "sample_size_pairs")}
    for folder in evidence.folders.values():
        tables |= {path.stem: read_table(path) for path in folder.glob("replication/*.csv")}
    for name, table in tables.items():
        yield f"docs/{name}.csv", table.to_csv(index=False, lineterminator="\n").encode()
    yield "docs/replication.png", png(replication_figure(tables["replication"]))
    yield "docs/sample_size.png", png(sample_size_figure(tables["sample_size"]))
    yield "docs/restoration.png", png(restoration_figure(evidence.table("restoration_summary")))
    curves, areas = cpr_curves(evidence), cpr_areas(evidence)
    yield "docs/cpr.png", png(cpr_figure(curves, areas))
    standings, wins = contests(evidence)
    yield "docs/strong_search.png", png(contest_figure(standings))

    pages = Environment(loader=FileSystemLoader(HERE), undefined=StrictUndefined, trim_blocks=True)
    pages.filters |= {"percent": lambda x, n=1: f"{100 * x:z.{n}f}%", "count": "{:,.0f}".format}
    pages.filters["points"] = "{:z.1f}".format
    pages.globals |= tables | quoted(evidence, tables)
    pages.globals |= {"cpr_curves": curves, "cpr_areas": areas}
    pages.globals |= {"standings": standings, "wins": wins, "of_anneal": misrankings(evidence)}
    pages.globals["table_of"] = evidence.table_of
    pages.globals |= {"studies": STUDIES, "ran": evidence.folders}
    pages.globals["levels"] = {name: spec.level for name, spec in TASKS.items()}
    pages.globals["titles"] = METHOD_TITLES | {name: spec.title for name, spec in TASKS.items()}
    for page in ("findings.md", "replication.md", "strong_search.md"):
        yield f"docs/{page}", (pages.get_template(f"{page}.jinja").render() + "\n").encode()
    headline, readme = pages.get_template("headline.md.jinja").render(), ROOT / "README.md"
    yield readme.name, _IN_README.sub(lambda _: headline + "\n", readme.read_text("utf-8")).encode()


def is_same(path: Path, new: bytes) -> bool:
    if not path.exists() or path.suffix != ".png":
        return path.exists() and matches(path.name, path.read_bytes(), new)
    first, second = imread(path), imread(BytesIO(new))
    return first.shape == second.shape and np.abs(first - second).max() < 0.1


def main(check: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        files = dict(published(Evidence(Path(scratch))))
    stale = [name for name, new in files.items() if not is_same(ROOT / name, new)]
    if stale and check:
        sys.exit(f"The archives do not give {', '.join(stale)}. Run `make evidence`.")
    for name in stale:
        (ROOT / name).write_bytes(files[name])
    print(f"Rewrote {', '.join(stale)}." if stale else f"All {len(files)} files are up to date.")


if __name__ == "__main__":
    main(check=sys.argv[1:] == ["--check"])
