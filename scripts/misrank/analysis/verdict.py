"""Which of a user's circuits is better, and whether faithfulness agrees."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from statistics import NormalDist

import numpy as np
from numpy.random import Generator

from misrank.analysis.bootstrap import Resampling, interval, resampled
from misrank.analysis.cells import Row
from misrank.analysis.misranked import correct, misranked
from misrank.core.circuit import Circuit
from misrank.core.inventory import Entry
from misrank.core.tolerance import Floats
from misrank.scoring.scores import Scores

POWER = 0.8  # the chance that `prompts_needed` prompts would settle a gap of the size seen


class Comparison:
    def __init__(
        self, entries: Sequence[Entry], scores: Scores, resampling: Resampling, rng: Generator
    ) -> None:
        self._scores, (self._tolerance, draws, self._confidence) = scores, resampling
        self._q_draws, self._f_draws = resampled(scores, draws, rng)  # as the study's bootstrap
        names: dict[Circuit, list[str]] = {}
        for entry in entries:
            if entry.method in ("reference", "user"):
                names.setdefault(entry.circuit, []).append(entry.origin.get("name", "reference"))
        self._index = {circuit: scores.circuits.index(circuit.identity) for circuit in names}
        ranked = sorted(names, key=lambda circuit: -scores.q[self._index[circuit]])
        self._names: Mapping[Circuit, str] = {c: " and ".join(names[c]) for c in ranked}

    def ranking(self) -> Iterator[Row]:
        for circuit, name in self._names.items():
            index = self._index[circuit]
            low, high = interval(self._q_draws[index], self._confidence)
            own = {"name": name, "circuit": circuit.identity, "size": len(circuit)}
            yield own | {
                "level": circuit.level,
                "q": self._scores.q[index],
                "q_low": low,
                "q_high": high,
            }

    def verdicts(self) -> Iterator[Row]:
        """For each pair of equal size, the better by Q first."""
        scores = self._scores
        total = sum(values.shape[-1] for values in scores.values.values())
        for a, b in combinations(self._names, 2):
            if (a.level, len(a)) != (b.level, len(b)):
                continue
            pair = [self._index[a], self._index[b]]
            q = self._gap(scores.q_by_prompt[pair], self._q_draws[pair], total)
            for at, cell in scores.cells():
                f = self._gap(scores.values["validation"][at][pair], self._f_draws[at][pair], total)
                verdict = "agrees" if correct(q["sign"], f["sign"]) else "undecided"
                verdict = "misranks" if misranked(q["sign"], f["sign"]) else verdict
                needed = max(q["needed"], f["needed"])
                yield {
                    "better_name": self._names[a],
                    "worse_name": self._names[b],
                    "better": a.identity,
                    "worse": b.identity,
                    **cell,
                    "verdict": verdict,
                    "prompts_needed": int(needed) if 0 < needed < math.inf else "",
                    "q_settled": q["sign"] != 0,
                    **{f"q_gap{key}": q[key] for key in ("", "_low", "_high")},
                    **{f"f_gap{key}": f[key] for key in ("", "_low", "_high")},
                }

    def _gap(self, by_prompt: Floats, draws: Floats, total: int) -> Row:
        """The first circuit's lead: its sign if that is settled, else the prompts needed."""
        differences = by_prompt[0] - by_prompt[1]
        gap, margin = differences.mean(), self._tolerance.margin(*by_prompt.mean(-1))
        low, high = interval(draws[0] - draws[1], self._confidence)
        sign, needed = int(low > margin) - int(high < -margin), 0.0
        if not sign and abs(gap) <= margin:
            needed = math.inf  # there is no gap to size a sample for
        elif not sign:
            z = NormalDist().inv_cdf((1 + self._confidence) / 2) + NormalDist().inv_cdf(POWER)
            growth = (z * differences.std(ddof=1) / gap) ** 2 / len(differences)
            needed = float(f"{total * max(growth, 1.5):.2g}")
        return {"": gap, "_low": low, "_high": high, "sign": sign, "needed": np.ceil(needed)}
