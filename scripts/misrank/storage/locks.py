"""One run at a time in a results folder.

The system releases these locks however their holders end, so a killed run leaves nothing to unlock.
"""

import fcntl
import os
import warnings
from pathlib import Path

from misrank.core.errors import MisrankError


def lock_for_run(results: Path) -> int:
    """Refuse a folder that is in use. The lock lasts until the returned descriptor is closed."""
    run = _lock(results / ".run.lock", fcntl.LOCK_EX | fcntl.LOCK_NB)
    if run is None:
        raise MisrankError(
            f"Another run is at work in {results.absolute()}. Wait for it to end, or give this "
            "one another `results` folder."
        )
    # They could overwrite this run's files with those of other settings.
    if (jobs := _lock(results / ".jobs.lock", fcntl.LOCK_EX | fcntl.LOCK_NB)) is None:
        os.close(run)
        raise MisrankError(
            f"Jobs of a run that was killed are still at work in {results.absolute()}. Wait for "
            "them to end, or stop them with `pkill -f misrank.steps` or `scancel`."
        )
    os.close(jobs)
    return run


def lock_for_job(results: Path) -> None:
    _lock(results / ".jobs.lock", fcntl.LOCK_SH)


def _lock(path: Path, kind: int) -> int | None:
    path.parent.mkdir(parents=True, exist_ok=True)
    file = os.open(path, os.O_CREAT | os.O_RDWR, 0o666)
    try:
        fcntl.flock(file, kind)
    except BlockingIOError:
        os.close(file)
        return None
    except OSError:  # some network file systems have no locks
        if kind != fcntl.LOCK_SH:
            warnings.warn(
                f"{path.parent} can't be locked. Start no second run there.", stacklevel=1
            )
    return file
