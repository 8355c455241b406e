"""Can you trust the ranking that faithfulness gives to two circuits?"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from misrank.api import load_model
    from misrank.core.circuit import Circuit
    from misrank.core.errors import MisrankError
    from misrank.discovery.public import eap, eap_ig
    from misrank.engine.context import Context

__all__ = ["Circuit", "Context", "MisrankError", "eap", "eap_ig", "load_model"]

# Imported on first use, so that the steps after scoring start without torch.
_HOMES = {
    "Circuit": "misrank.core.circuit",
    "Context": "misrank.engine.context",
    "MisrankError": "misrank.core.errors",
    "eap": "misrank.discovery.public",
    "eap_ig": "misrank.discovery.public",
    "load_model": "misrank.api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'misrank' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
