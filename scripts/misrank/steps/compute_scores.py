"""Compute every metric for every circuit and prompt of a task, from its shards."""

from misrank.runtime.job import Job
from misrank.scoring.metrics import METRICS, NEED_ANSWERS
from misrank.scoring.readouts import scores_of
from misrank.storage.analysis import write_scores
from misrank.storage.prompts import read_prompts


def run(job: Job) -> None:
    prompts = read_prompts(job.input("prompts"))
    has_answers = prompts.splits["test"].positive.size
    metrics = {
        m: METRICS[m] for m in job.settings["metrics"] if has_answers or m not in NEED_ANSWERS
    }
    write_scores(job.outputs["scores"], scores_of(job.inputs["shards"], prompts, metrics))
