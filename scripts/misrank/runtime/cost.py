"""What a job costs, for its provenance record."""

import resource
import sys
from typing import NamedTuple


class Usage(NamedTuple):
    """CPU seconds since the process began."""

    user: float
    kernel: float

    @classmethod
    def now(cls) -> "Usage":
        return cls(*resource.getrusage(resource.RUSAGE_SELF)[:2])


def cost(ready: Usage) -> dict[str, object]:
    """Until `ready` the job imported and hashed. Its later reads and writes are kernel time."""
    now = Usage.now()
    seconds = {
        "start_up": sum(ready),
        "work": now.user - ready.user,
        "kernel": now.kernel - ready.kernel,
    }
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS, and otherwise kB
    return {
        "cpu_seconds": {part: round(value, 3) for part, value in seconds.items()},
        "peak_memory_mb": round(peak / (1e6 if sys.platform == "darwin" else 1e3)),
    }
