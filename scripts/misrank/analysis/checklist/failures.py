"""Where does a circuit fail? Its worst prompts, and its weakest template."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from misrank.analysis.cells import Row
from misrank.analysis.checklist.estimates import interval, measured, status_of
from misrank.analysis.checklist.verdict import Failures, Gap
from misrank.analysis.units import Estimate, Units
from misrank.core.graph import Mask
from misrank.examination.results import CIRCUIT, EMPTY, Behaviour, Runs
from misrank.tasks.templates import Templates

WORST_PROMPTS = 20
QUANTILES = {"kl_median": 0.5, "kl_q90": 0.9, "kl_q99": 0.99}


@dataclass(frozen=True)
class Failing:
    behaviour: Behaviour
    texts: Sequence[str]  # of the validation prompts, and then of the test ones
    templates: Templates
    confidence: float
    margin: float

    @cached_property
    def _runs(self) -> Runs:
        return self.behaviour.validation.then(self.behaviour.test)

    @cached_property
    def _kl(self) -> np.ndarray:
        return 0.0 - self._runs.by_prompt(CIRCUIT)["kl"]

    def quantiles(self) -> Row:
        own = {name: float(np.quantile(self._kl, share)) for name, share in QUANTILES.items()}
        return own | {"empty_kl": self._runs.empty_kl}

    def worst_rows(self) -> Iterator[Row]:
        behaviour, q = self.behaviour, self._runs.by_prompt(CIRCUIT)["agreement"]
        for prompt in np.argsort(-self._kl, kind="stable")[:WORST_PROMPTS]:
            yield {
                "prompt": self.texts[prompt],
                "kl": self._kl[prompt],
                "model_token": behaviour.model_tokens[prompt],
                "circuit_token": behaviour.circuit_tokens[prompt],
                "q": q[prompt],
                "template": self.templates.names[self.templates.of_prompt[prompt]],
            }

    def template_rows(self) -> list[Row]:
        rows = []
        for template, name in enumerate(self.templates.names):
            runs = _among(self._runs, self.templates.of_prompt == template)
            columns = measured(runs, CIRCUIT, self.confidence).columns()
            fails = name == self.verdict.template and self.verdict.status == "no"
            rows.append({"template": name, **columns, "prompts": len(runs.units), "fails": fails})
        return sorted(rows, key=lambda row: row["q_high"])

    @cached_property
    def verdict(self) -> Failures:
        """The weakest template is chosen on the validation prompts, and tested on the others."""
        behaviour = self.behaviour
        looked, tested = np.split(self.templates.of_prompt, [len(behaviour.validation.units)])
        # Each side of a gap needs two prompts, to have a spread.
        usable = [
            template
            for template in range(len(self.templates.names))
            if all(2 <= (of == template).sum() <= len(of) - 2 for of in (looked, tested))
        ]
        weakest, gap = None, None
        if usable:
            gaps = {t: self._from_the_rest(behaviour.validation, looked == t) for t in usable}
            weakest = min(usable, key=lambda t: np.nansum([each.high for each in gaps[t]]))
            gap = self._from_the_rest(behaviour.test, tested == weakest)
        worst = next(self.worst_rows())
        return Failures(
            status=status_of(yes=False, no=any(each.high < -self.margin for each in gap or ())),
            worst_prompt=worst["prompt"],
            model_token=worst["model_token"],
            circuit_token=worst["circuit_token"],
            tail=self.quantiles()["kl_q90"] / self._runs.empty_kl,
            template=None if weakest is None else self.templates.names[weakest],
            template_gap=gap,
        )

    def _from_the_rest(self, runs: Runs, is_in: Mask) -> Gap:
        """A ring can hold prompts of both sides. Either measure may decide, so each gets half."""
        confidence = (1 + self.confidence) / 2
        units, own = Units(runs.units), runs.by_prompt(CIRCUIT)
        empty = runs.by_prompt(EMPTY)["kl"] * (1 if np.isfinite(runs.empty_kl) else np.nan)

        def difference(values: np.ndarray, weights: np.ndarray) -> Estimate:
            inside, outside = (
                units.mean(values * side) / units.mean(weights * side) for side in (is_in, ~is_in)
            )
            return inside - outside

        fewest = min(len(np.unique(runs.units[side])) for side in (is_in, ~is_in))
        least = Units(np.arange(fewest)).unseen(confidence)
        with np.errstate(divide="ignore", invalid="ignore"):
            q = difference(own["agreement"], np.ones(len(is_in)))
            kl = difference(empty - own["kl"], empty)
        return Gap(interval(q, confidence, least), interval(kl, confidence, least))


def _among(runs: Runs, is_in: Mask) -> Runs:
    units = np.unique(runs.units[is_in], return_inverse=True)[1]
    return Runs(runs.names, runs.values[..., is_in], units)
