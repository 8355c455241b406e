"""Can you trust the ranking that faithfulness gives to two circuits?"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from misrank.api import eap, eap_ig, load_model
    from misrank.core.circuit import Circuit
    from misrank.core.errors import MisrankError
    from misrank.engine.context import Context

__all__ = ["Circuit", "Context", "MisrankError", "eap", "eap_ig", "load_model"]

# Imported on first use, so that the steps after scoring start without torch.
_HOMES = {"Circuit": "core.circuit", "Context": "engine.context", "MisrankError": "core.errors"}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'misrank' has no attribute {name!r}")
    return getattr(import_module(f"misrank.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
