"""What a step is given."""

import logging
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

logger = logging.getLogger("misrank")


@dataclass(frozen=True)
class Job:
    wildcards: dict[str, str]
    settings: dict[str, Any]  # everything that can change the result
    inputs: dict[str, list[Path]]
    outputs: dict[str, Path]  # temporary names, which are renamed if the step succeeds
    threads: int
    device: str
    batch_size: int | None
    notes: dict[str, Any] = field(default_factory=dict)  # added to the outputs' provenance

    def input(self, name: str) -> Path:
        (path,) = self.inputs[name]
        return path


class Progress:
    """A line now and then. Jobs share a terminal, so a bar that redraws itself would not do."""

    def __init__(self, total: int, unit: str, every_seconds: float = 15) -> None:
        self._total, self._unit, self._every = total, unit, every_seconds
        self._done = 0.0
        self._start = self._last = time.monotonic()

    def advance(self, amount: int = 1) -> None:
        self.reach(self._done + amount)

    def reach(self, done: float) -> None:
        self._done = done
        now = time.monotonic()
        if now - self._last >= self._every and 0 < self._done < self._total:
            self._last = now
            left = (now - self._start) * (self._total - self._done) / self._done
            share = self._done / self._total
            logger.info(f"{share:.0%} of {self._total:,} {self._unit}, about {left:.0f} s left")
