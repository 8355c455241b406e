"""The most prompts that have run at once, which a job must halve if they did not fit."""

from contextvars import ContextVar

LARGEST_BATCH = ContextVar("largest_batch", default=0)
