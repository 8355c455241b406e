"""Where a job ran and what it cost, for its provenance record."""

import platform
import resource
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

_PACKAGES = (
    "misrank snakemake torch transformer-lens transformers tokenizers safetensors numpy pandas "
    "scipy h5py matplotlib"
)


class Usage(NamedTuple):
    """CPU seconds since the process began."""

    user: float = 0
    kernel: float = 0

    @classmethod
    def now(cls) -> "Usage":
        return cls(*resource.getrusage(resource.RUSAGE_SELF)[:2])

    @classmethod
    def restart(cls) -> "Usage":
        """For a worker's next job. On Linux the peak of its memory starts anew too."""
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
        return cls.now()


def cost(begun: Usage, ready: Usage) -> dict[str, object]:
    """Until `ready` the job imported and hashed. Its later reads and writes are kernel time."""
    now = Usage.now()
    seconds = {"start_up": sum(ready) - sum(begun), "work": now.user - ready.user}
    seconds["kernel"] = now.kernel - ready.kernel
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS, and otherwise kB
    return {
        "cpu_seconds": {part: round(value, 3) for part, value in seconds.items()},
        "peak_memory_mb": round(peak / (1e6 if sys.platform == "darwin" else 1e3)),
    }


@cache
def environment() -> dict[str, object]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES.split():
        try:
            versions[package] = version(package)
        except ImportError:  # run from a checkout that is not installed
            versions[package] = "not installed"
    return {"versions": versions, "platform": platform.platform()}
