"""What a job does when the disk or the GPU is full."""

import errno
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from misrank.errors import MisrankError
from misrank.steps.job import Job, logger

_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


def lack_of_room(error: BaseException | None) -> str | None:
    """The system's words for it, if that is the cause. HDF5 and safetensors keep only those."""
    if error is None:
        return None
    found = (words for words in _NO_ROOM if words in str(error))
    return next(found, None) or lack_of_room(error.__context__)


@contextmanager
def no_silent_failures() -> Iterator[None]:
    """HDF5 does some writes in destructors, whose errors Python would print and then ignore."""
    lost: list[BaseException] = []

    def keep(report: "sys.UnraisableHookArgs") -> None:
        if report.exc_value and "h5py" in str(report.object):
            lost.append(report.exc_value)
        else:
            sys.__unraisablehook__(report)

    hooks = sys.unraisablehook, sys.excepthook
    sys.unraisablehook, sys.excepthook = keep, lambda *_: None  # it prints them through both
    try:
        yield
    finally:
        sys.unraisablehook, sys.excepthook = hooks
    if lost:
        raise lost[0]


def with_halving(step: Callable[[Job], None], job: Job) -> None:
    """Run a step, and start it again with half the batch whenever the GPU's memory runs out."""
    # Most steps don't import torch.
    out_of_memory = [sys.modules["torch"].OutOfMemoryError] if "torch" in sys.modules else []
    while True:
        with suppress(*out_of_memory):
            return step(job)
        if (size := job.batch_size or _most_prompts(job)) == 1:
            raise MisrankError(
                "The GPU's memory is too small even for one prompt at a time. Use a larger GPU, "
                "or set `compute.device` to cpu."
            )
        logger.warning(f"out of GPU memory; starting again with batches of {size // 2}")
        gc.collect()  # the failed attempt's tensors
        job = replace(job, batch_size=size // 2)


def _most_prompts(job: Job) -> int:
    """No automatic batch is larger."""
    from misrank.storage.prompts import read_prompts

    return max(len(split.sequences) for split in read_prompts(job.input("prompts")).splits.values())
