"""Can you trust the ranking that faithfulness gives to two circuits?"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from misrank.core.errors import MisrankError
    from misrank.engine.context import Context
    from misrank.library.attribution import eap, eap_ig
    from misrank.library.circuit import Circuit
    from misrank.library.deciding import decide
    from misrank.library.drawing import draw
    from misrank.library.examining import examine
    from misrank.library.finding import find
    from misrank.library.models import load_model
    from misrank.library.questions import compare, curve

__all__ = [
    "Circuit",
    "Context",
    "MisrankError",
    "compare",
    "curve",
    "decide",
    "draw",
    "eap",
    "eap_ig",
    "examine",
    "find",
    "load_model",
]

# Imported on first use, so that the steps after scoring start without torch.
_HOMES = {
    "Circuit": "library.circuit",
    "Context": "engine.context",
    "MisrankError": "core.errors",
    "compare": "library.questions",
    "curve": "library.questions",
    "decide": "library.deciding",
    "draw": "library.drawing",
    "eap": "library.attribution",
    "eap_ig": "library.attribution",
    "examine": "library.examining",
    "find": "library.finding",
    "load_model": "library.models",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'misrank' has no attribute {name!r}")
    if name != "MisrankError":
        import_module("misrank.core.errors").check_platform()
    return getattr(import_module(f"misrank.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
