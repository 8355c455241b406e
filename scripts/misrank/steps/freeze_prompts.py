"""Draw a task's prompts, splits and donors, once."""

from misrank.runtime.job import Job
from misrank.runtime.templates import TemplateSettings, open_dealer
from misrank.storage.prompts import write_prompts


class Settings(TemplateSettings):
    validation: int
    test: int
    bank: int


def run(job: Job, settings: Settings) -> None:
    dealer = open_dealer(job, settings)
    prompts = dealer.freeze(
        {"validation": settings.validation, "test": settings.test, "bank": settings.bank}
    )
    write_prompts(job.outputs["prompts"], prompts, dealer.task.decode)
