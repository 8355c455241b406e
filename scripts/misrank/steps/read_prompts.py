"""Read a user's prompt file, and deal it into splits."""

from functools import partial

from tokenizers import Tokenizer

from misrank.models.architecture import Architecture
from misrank.runtime.job import Job, logger
from misrank.storage.prompts import write_prompts
from misrank.tasks.files.prompts import freeze_file


def run(job: Job) -> None:
    tokenizer = Tokenizer.from_file(str(job.input("tokenizer")))
    files = {name: job.input(name) for name in job.inputs}
    prompts = freeze_file(
        files, job.settings, tokenizer, Architecture.read(job.input("architecture"))
    )
    for note in prompts.notes:
        logger.debug(note)
    write_prompts(
        job.outputs["prompts"], prompts, partial(tokenizer.decode, skip_special_tokens=False)
    )
