"""All that is concluded about one task's circuits and methods, for the workflow and the library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from misrank.analysis.betting import Standard
from misrank.analysis.bootstrap import Resampling
from misrank.analysis.cells import Row
from misrank.analysis.contests import contests, users_circuits
from misrank.analysis.decisions import decision_rows
from misrank.analysis.estimates import Units
from misrank.analysis.evidence import Samples, all_samples
from misrank.analysis.necessity import necessity
from misrank.analysis.verdict import Verdicts
from misrank.core.inventory import Entry
from misrank.core.seeding import stream
from misrank.scoring.scores import Controls, Scores
from misrank.tasks.frozen import SCORED_SPLITS, FrozenPrompts


class Judging(NamedTuple):
    resampling: Resampling
    seed: int
    margin: float
    from_file: bool  # and otherwise from a template
    discovery_share: float
    seen: bool  # whether the prompts are known to be new to the circuits

    @property
    def standard(self) -> Standard:
        return Standard(self.resampling.confidence, self.margin)


@dataclass(frozen=True)
class Comparison:
    entries: Sequence[Entry]
    scores: Scores
    prompts: FrozenPrompts
    judging: Judging
    tables: dict[str, list[Row]]  # `ranking`, `decisions` and `verdicts`


def compare(
    task: str,
    entries: Sequence[Entry],
    scores: Scores,
    prompts: FrozenPrompts,
    further: Samples,
    controls: Mapping[str, Controls],
    judging: Judging,
) -> Comparison:
    scored = sum(len(prompts.splits[name]) for name in SCORED_SPLITS)
    share = (1 - judging.discovery_share) * scored / (scored + len(prompts.splits["bank"]))
    given = contests(entries, scores.circuits), all_samples(prompts, scores, further)
    decisions = list(decision_rows(*given, judging.standard, share if judging.from_file else 1))
    tables: dict[str, list[Row]] = {"ranking": [], "decisions": decisions, "verdicts": []}
    if circuits := users_circuits(entries):
        sizes = {entry.circuit: entry.size for entry in entries if "name" in entry.origin}
        rng = stream(judging.seed, task, "bootstrap")
        own = Verdicts(circuits, sizes, scores, judging.resampling, rng)
        unit = prompts.splits["validation"].units(prompts.donors)
        between = [row for row in decisions if row["between"] == "circuits"]
        tables |= {"ranking": list(own.ranking()), "verdicts": list(own.verdicts(between, unit))}
        full = next(entry.circuit.identity for entry in entries if entry.method == "full")
        intact = scores.q_by_prompt[scores.circuits.index(full)]
        units = Units(prompts.splits["test"].units(prompts.donors))
        for row in tables["ranking"]:
            row |= necessity(intact, controls[row["circuit"]], units, judging.standard.confidence)
    return Comparison(entries, scores, prompts, judging, tables)
