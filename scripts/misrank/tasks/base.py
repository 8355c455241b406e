"""The interface that every task implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TypeVar

from numpy.random import Generator
from tokenizers import Tokenizer

from misrank.models.architecture import Architecture

T = TypeVar("T")
Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Prompt:
    tokens: Tokens
    options: Sequence[Sequence[int]]  # [scored position][option]: the ids in P and N
    positive: Sequence[Sequence[bool]]  # [scored position][option]: whether it is in P


@dataclass(frozen=True)
class Materials:
    """What a task is made from, and its constructor's only argument."""

    task: str
    architecture: Architecture
    tokenizer: Tokenizer | None
    word_lists: Mapping[str, Sequence[str]]


class Task(ABC):
    positions: Sequence[int] = (-1,)  # the scored ones
    strata: Sequence[int] = (0,)
    # Whether any answer in P counts as agreement, and not only the intact model's own answer.
    semantic_agreement = False
    has_counterfactuals = True  # without them, donors always come from the same split
    notes: Sequence[str] = ()  # for the user

    @abstractmethod
    def capacity(self, stratum: int) -> int:
        """How many distinct prompts `sample` can give."""

    @abstractmethod
    def sample(self, rng: Generator, stratum: int) -> Prompt: ...

    def counterfactual(self, rng: Generator, tokens: Tokens) -> Tokens:
        """A donor of the same length, without what the answer depends on."""
        raise NotImplementedError

    @abstractmethod
    def decode(self, tokens: Sequence[int]) -> str:
        """A prompt as people read it."""


def build_task(builder: str, materials: Materials) -> Task:
    return resolve_name(builder)(materials)


def pick(rng: Generator, items: Sequence[T], count: int) -> list[T]:
    """Distinct items, uniformly and in random order."""
    return [items[index] for index in rng.choice(len(items), count, replace=False)]
