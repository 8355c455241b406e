"""Indirect object identification (Wang et al., 2022), on the ABBA template."""

from numpy.random import Generator

from misrank.tasks.base import Materials, Prompt, Tokens, pick
from misrank.tasks.language import LanguageTask


class Ioi(LanguageTask):
    """The subject is the second name, so the answer is the first."""

    def __init__(self, materials: Materials) -> None:
        super().__init__(materials)
        self._names = self.one_token_words("names", at_least=5)
        self._places = self.one_token_words("places")
        self._objects = self.one_token_words("objects")
        self._template = self.template(
            "Then, {a} and {b} went to the {place}. {subject} gave a {object} to"
        )

    def capacity(self, stratum: int) -> int:
        return len(self._names) * (len(self._names) - 1) * len(self._places) * len(self._objects)

    def sample(self, rng: Generator, stratum: int) -> Prompt:
        a, b = pick(rng, self._names, 2)
        (place,), (thing,) = pick(rng, self._places, 1), pick(rng, self._objects, 1)
        tokens = self._template.fill(a=a, b=b, subject=b, place=place, object=thing)
        return Prompt(tokens, [[a, b]], [[True, False]])

    def counterfactual(self, rng: Generator, tokens: Tokens) -> Tokens:
        a, b, c = pick(rng, [name for name in self._names if name not in tokens], 3)
        return self._template.fill(tokens, a=a, b=b, subject=c)
