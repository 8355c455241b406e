"""`misrank.Circuit`, which can also read a file or a Series of scores."""

import warnings
from os import PathLike
from typing import TYPE_CHECKING, Self

from misrank.core import circuit

if TYPE_CHECKING:
    import pandas as pd

    from misrank.models.model import Model


class _AnyCircuit(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, circuit.Circuit)  # misrank's own functions give the plain kind


class Circuit(circuit.Circuit, metaclass=_AnyCircuit):
    """An immutable set of edges, of heads, or of heads and MLPs.

    Build one with `from_edges`, `from_heads`, `from_nodes` or `from_names`, or `load` it.
    """

    @classmethod
    def load(
        cls,
        model: "Model",
        path: "str | PathLike[str] | pd.Series[float]",
        *,
        size: int | None = None,
        signed: bool = False,
    ) -> Self:
        """Read a circuit, or take the top of some scores.

        model: what `load_model` gives.
        path: any circuit file, a shipped reference such as `ioi`, or a Series of scores.
        size: how many top edges or nodes to take, if there are scores.
        signed: whether to rank those by signed score, and not by magnitude.
        """
        # Building a circuit needs neither of these.
        from misrank.inputs.circuit_files import CircuitChoice
        from misrank.library.inputs import user_entry

        entry = user_entry(model, "", path, CircuitChoice(size, signed))
        if entry.warning:
            warnings.warn(entry.warning, stacklevel=2)
        return cls(entry.circuit.graph, entry.circuit.level, entry.circuit.kept, entry.circuit.seen)
