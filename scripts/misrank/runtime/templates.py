"""What the steps that draw a built-in task's prompts have in common."""

from tokenizers import Tokenizer

from misrank.runtime.job import Job, StepSettings
from misrank.tasks.base import Materials, build_task
from misrank.tasks.files.text import read_words
from misrank.tasks.frozen import Donors
from misrank.tasks.splits import Dealer


class TemplateSettings(StepSettings):
    builder: str
    seed: int
    donors: Donors
    donor_draws: int = 1


def open_dealer(job: Job, settings: TemplateSettings) -> Dealer:
    name, architecture = job.task, job.architecture()
    lists = [job.input(key) for key in job.inputs if key.startswith("resources/")]
    words = {path.stem: read_words(path) for path in lists}
    tokenizer = Tokenizer.from_file(str(path)) if (path := job.optional("tokenizer")) else None
    materials = Materials(name, architecture, tokenizer, words)
    task = build_task(settings.builder, materials)
    return Dealer(task, name, settings.seed, settings.donors, settings.donor_draws)
