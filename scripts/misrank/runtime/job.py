"""What a step is given."""

import logging
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, PlainValidator

from misrank.core.inventory import Entry
from misrank.core.levels import LEVELS, Level
from misrank.models.architecture import Architecture
from misrank.storage.circuits import read_entries
from misrank.storage.prompts import read_prompts
from misrank.tasks.frozen import FrozenPrompts

logger = logging.getLogger("misrank")
REFUSED = 3  # a job's exit status after a message that explains itself
LevelName = Annotated[Level, PlainValidator(LEVELS.__getitem__)]  # as a setting


class StepSettings(BaseModel):
    """All that can change a step's result, besides its files. A step without any takes this."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class ModelSettings(StepSettings):
    dtype: Literal["float32", "float64", "bfloat16"]
    fold_value_biases: bool


@dataclass(frozen=True)
class Job:
    results: Path
    wildcards: dict[str, str]
    inputs: dict[str, list[Path]]
    outputs: dict[str, Path]  # temporary names, which are renamed if the step succeeds
    threads: int
    device: str
    batch_size: int | None
    notes: dict[str, Any] = field(default_factory=dict)  # added to the outputs' provenance
    recipe: str = ""  # a digest of all that its outputs depend on

    def input(self, name: str) -> Path:
        (path,) = self.inputs[name]
        return path

    def optional(self, name: str) -> Path | None:
        return self.input(name) if name in self.inputs else None

    # What many steps read. Other readers stay with their steps, whose code alone they then are.

    @property
    def task(self) -> str:
        return self.wildcards["task"]

    def architecture(self) -> Architecture:
        return Architecture.read(self.input("architecture"))

    def prompts(self, name: str = "prompts") -> FrozenPrompts:
        return read_prompts(self.input(name))

    def entries(self, name: str = "circuits") -> list[Entry]:
        return read_entries(self.inputs[name])


class Progress:
    """A line now and then."""

    def __init__(self, total: int, unit: str, every_seconds: float = 15) -> None:
        self._total, self._unit, self._every = total, unit, every_seconds
        self._done = 0
        self._last = time.monotonic()
        self._first: tuple[float, float] | None = None  # a time and a share, after any set-up

    def advance(self, amount: int = 1) -> None:
        self._done += amount
        self.reach(self._done / self._total)

    def reach(self, share: float) -> None:
        now = time.monotonic()
        start, first_share = self._first = self._first or (now, share)
        if now - max(start, self._last) >= self._every and first_share < share < 1:
            self._last = now
            left = (now - start) * (1 - share) / (share - first_share)
            logger.info(f"{share:.0%} of {self._total:,} {self._unit}, about {left:.0f} s left")
