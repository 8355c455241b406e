"""One run at a time in a results folder.

The system releases these locks however their holders end, so a killed run leaves nothing to unlock.
"""

import errno
import uuid
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from misrank.core.errors import MisrankError

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)  # as on some network file systems


@contextmanager
def lock_for_run(results: Path) -> Iterator[None]:
    """Refuse a folder that another process is using."""
    with ExitStack() as stack:
        busy = "Another run is at work in {}. Wait for it to end, or give this one another folder."
        try:
            if not _take(results.resolve() / ".run.lock", stack):
                warnings.warn(
                    f"{results} can't be locked. Start no second run there.", stacklevel=1
                )
            # They could overwrite this run's files with those of other settings.
            busy = (
                "Jobs of a run that was killed are still at work in {}. Wait for them to end, or "
                "stop them with `pkill -f misrank.runtime` or `scancel`."
            )
            for path in results.glob(".job-*.lock"):
                with ExitStack() as probe:
                    _take(path, probe)
                path.unlink(missing_ok=True)
        except Timeout:
            raise MisrankError(busy.format(results.absolute())) from None
        yield


@contextmanager
def lock_for_job(results: Path) -> Iterator[None]:
    path = results / f".job-{uuid.uuid4().hex}.lock"
    with ExitStack() as stack:
        stack.callback(path.unlink, missing_ok=True)
        _take(path, stack)
        yield


def _take(path: Path, stack: ExitStack) -> bool:
    try:
        # As a singleton, `compare` can hold it around the workflow, which takes it too.
        stack.enter_context(FileLock(path, timeout=0, is_singleton=True, fallback_to_soft=False))
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        return False
    return True
