"""Greater-Than (Hanna et al., 2023)."""

from numpy.random import Generator

from misrank.tasks.base import Materials, Prompt, Tokens, pick
from misrank.tasks.language import LanguageTask


class GreaterThan(LanguageTask):
    """Any two-digit ending above the start year's is right."""

    strata = range(11, 18)  # the centuries
    semantic_agreement = True

    def __init__(self, materials: Materials) -> None:
        super().__init__(materials)
        self._events = self.one_token_words("events")
        self._endings = [self.token(f"{year:02}") for year in range(100)]
        self._centuries = {century: self.token(f" {century}") for century in self.strata}
        self._years = {
            century: [
                year
                for year in range(2, 99)
                if self.encode(f" {century}{year:02}") == (token, self._endings[year])
            ]
            for century, token in self._centuries.items()
        }
        self._template = self.template(
            "The {event} lasted from the year {century}{year} to {century}"
        )

    def capacity(self, stratum: int) -> int:
        return len(self._events) * len(self._years[stratum])

    def sample(self, rng: Generator, stratum: int) -> Prompt:
        (event,), (year,) = pick(rng, self._events, 1), pick(rng, self._years[stratum], 1)
        century = self._centuries[stratum]
        tokens = self._template.fill(event=event, century=century, year=self._endings[year])
        return Prompt(tokens, [self._endings], [[ending > year for ending in range(100)]])

    def counterfactual(self, rng: Generator, tokens: Tokens) -> Tokens:
        return self._template.fill(tokens, year=self._endings[1])
