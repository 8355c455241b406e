"""See where each of a circuit's nodes matters in the model, and where each head attends."""

from misrank.examination.tracing import trace
from misrank.models.tokens import read_tokenizer
from misrank.runtime.job import Job
from misrank.steps.shared.examining import RunAllSettings, circuits_of, open_scorer, progress
from misrank.storage.examinations import write_result
from misrank.storage.prompts import read_texts


class Settings(RunAllSettings):
    from_file: bool


def run(job: Job, settings: Settings) -> None:
    scorer, (circuit,) = open_scorer(job, settings), circuits_of(job)
    tokenizer, texts = read_tokenizer(job.input("tokenizer")), read_texts(job.input("prompts"))
    result = trace(
        scorer,
        circuit,
        tokenizer,
        texts,
        progress(),
        run_all=settings.run_all,
        from_file=settings.from_file,
    )
    write_result(job.outputs["result"], result)
