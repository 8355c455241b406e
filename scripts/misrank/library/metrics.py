"""A caller's own metrics, which see a circuit's logits before those are reduced."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from misrank.core.errors import MisrankError
from misrank.core.tolerance import Floats
from misrank.core.wording import quoted
from misrank.scoring.metrics import METRICS
from misrank.scoring.outputs import Metric, Outputs
from misrank.scoring.splits import OnLogits

Function = Callable[[Tensor, Tensor, Tensor], Any]
EXPLAINED = (
    "your own faithfulness scores, as a dict from names to functions. `f(logits, intact_logits, "
    "rows)` gets a circuit's and the model's [prompt, position, vocab] logits for one batch, and "
    "those prompts' places in your table, from 0. It returns a value for each prompt, and larger "
    "is better"
)


class CallersMetrics:
    def __init__(self, functions: Mapping[str, Function] | None) -> None:
        functions = {} if functions is None else functions
        if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
            raise MisrankError("Give `metrics` as a dict of functions, as in {'mine': f}.")
        for name in functions:
            if not (isinstance(name, str) and name.strip()) or name in METRICS:
                raise MisrankError(
                    f"A metric can't be called {quoted(name)}. Give it a name of its own, other "
                    f"than {', '.join(METRICS)}."
                )
        self._functions = dict(functions)

    def on_logits(self, places: Sequence[int]) -> dict[str, OnLogits]:
        """For one split, whose prompts have these places."""
        return {name: partial(self._values, name, torch.tensor(places)) for name in self._functions}

    @property
    def metrics(self) -> dict[str, Metric]:
        return {name: partial(_kept_values, name) for name in self._functions}

    def _values(
        self, name: str, places: Tensor, logits: Tensor, intact: Tensor, rows: slice
    ) -> Tensor:
        # Copies, since the function may work in place.
        given = self._functions[name](logits.clone(), intact.clone(), places[rows].clone())
        try:
            values = given.detach() if isinstance(given, Tensor) else torch.tensor(np.array(given))
        except (TypeError, ValueError):
            values = torch.zeros(())
        if values.shape not in ((len(logits),), (len(logits), 1), logits.shape[:2]):
            shape = list(given.shape) if hasattr(given, "shape") else type(given).__name__
            raise MisrankError(
                f"The metric {name!r} must give one value for each of the batch's {len(logits)} "
                f"prompts, not {shape or 'a single number'}."
            )
        if not values.isfinite().all():
            raise MisrankError(f"The metric {name!r} gave a value that is not finite. Check it.")
        return values.double().reshape(len(logits), -1)


def _kept_values(name: str, outputs: Outputs) -> Floats:
    assert outputs.callers_metric is not None
    return outputs.callers_metric(name)
