"""`make ioi`: does `examine` show what Wang et al. (2022) found in GPT-2's IOI circuit?"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import misrank
from misrank import cli
from misrank.core.paths import workflow_folder
from misrank.examination.completeness import KnockedOut
from misrank.examination.results import in_circuit, in_model
from misrank.examination.runner import Runner
from misrank.scoring.in_memory import Scorer
from misrank.storage.prompts import read_prompts
from misrank.storage.tables import read_table

MOVERS, NEGATIVE_MOVERS = ["a9.h9", "a9.h6", "a10.h0"], ["a10.h7", "a11.h10"]
BACKUPS = ["a9.h0", "a9.h7", "a10.h1", "a10.h2", "a10.h6", "a10.h10", "a11.h2", "a11.h9"]
# In "<BOS> Then, A and B went to the PLACE. B gave a OBJECT to".
RIGHT_NAME, REPEATED_NAME, LAST = 3, 11, 15
Claim = tuple[str, bool]


def about_heads(tables: dict[str, pd.DataFrame]) -> Iterator[Claim]:
    parts = tables["parts"].set_index("component")
    strongest = tables["positions"].query("strongest").groupby("node")["position"].first()
    looks = tables["attention"].query("position > 0")
    looks = looks.loc[looks.groupby("node")["attention"].idxmax()].set_index("node")

    def attends(head: str, position: int, name: str) -> Claim:
        look = looks.loc[head]
        text = f"{head} attends from the last token to the {name} name: {look['attention']:.0%}"
        return text, (look["from_position"], look["position"]) == (LAST, position)

    for head in MOVERS:
        yield attends(head, RIGHT_NAME, "right")
        effect = parts.loc[head]
        yield f"{head} raises it: {effect['logit_effect']:+.2f}", effect["logit_effect_low"] > 0
    for head in NEGATIVE_MOVERS:
        effect = parts.loc[head]
        yield f"{head} lowers it: {effect['logit_effect']:+.2f}", effect["logit_effect_high"] < 0
    for head in ("a7.h9", "a8.h6"):
        yield attends(head, REPEATED_NAME, "repeated")
    for head in ("a3.h0", "a5.h5"):
        yield f"{head} matters most at the repeated name", strongest[head] == REPEATED_NAME


def about_backups(tables: dict[str, pd.DataFrame], out: Path, circuit: Path) -> Iterator[Claim]:
    worst = tables["completeness"].iloc[0]
    text = f"It is incomplete without the backups: {worst['gap']:.0%} with {worst['nodes']} out"
    yield text, tables["checklist"].set_index("question")["answer"]["complete"] == "no"
    named = tables["missing"]["component"].iloc[0]
    yield f"What it lacks includes a backup: {named}", bool(set(named.split()) & set(BACKUPS))

    model = misrank.load_model(out / "models/gpt2")
    runner = Runner(Scorer(model, read_prompts(out / "tasks/examine/prompts.h5")), "test", 100)
    movers = [node for node in model.graph.nodes if node.name in MOVERS]
    runs = KnockedOut(runner, misrank.Circuit.load(model, circuit), keep=False).run([movers])
    names = [node.name for node in movers]
    of_model, of_circuit = (
        runs.by_unit(side(names))["agreement"].mean() for side in (in_model, in_circuit)
    )
    text = f"Without {', '.join(MOVERS)}, the model's Q is {of_model:.0%} and its {of_circuit:.0%}"
    yield text, of_model - of_circuit > 0.2


def main(folder: Path) -> None:
    """The circuit is the reference without its backup heads."""
    lines = (workflow_folder() / "resources/references/ioi.txt").read_text().splitlines()
    edges = [line for line in lines if not {*line.partition("<")[0].split("->")} & {*BACKUPS}]
    folder.mkdir(exist_ok=True)
    (circuit := folder / "without_backups.txt").write_text("\n".join(edges))
    arguments = ["--model", "gpt2", "--task", "ioi", "--circuits", str(circuit)]
    if status := cli.main(["examine", *arguments, "--out", str(out := folder / "examined")]):
        sys.exit(status)
    tables = {path.stem: read_table(path) for path in out.glob("tables/*.csv")}
    claims = [*about_heads(tables), *about_backups(tables, out, circuit)]
    print("", *(f"{'ok' if holds else 'FAILED':7}{text}" for text, holds in claims), sep="\n")
    sys.exit(not all(holds for _, holds in claims))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
