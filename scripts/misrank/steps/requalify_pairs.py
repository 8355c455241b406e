"""Count the misrankings that survive when Q takes counterfactual donors."""

from misrank.analysis.cells import Row
from misrank.paper.counterfactual import requalified
from misrank.runtime.job import Job
from misrank.runtime.results import ResamplingSettings, read_result
from misrank.scoring.readouts import resampled_outputs
from misrank.storage.logits import read_shards
from misrank.storage.prompts import read_prompts
from misrank.storage.tables import write_table


def run(job: Job, settings: ResamplingSettings) -> None:
    rows: list[Row] = []
    files = job.inputs["counterfactual_prompts"], job.inputs["counterfactual_test"]
    for prompts, shard in zip(*files, strict=True):
        key = prompts.parents[2].name
        task = settings.tasks[key]
        runs = resampled_outputs(read_shards([shard]), read_prompts(prompts), "test")
        rows += requalified(read_result(job, key, task), runs, task.resampling.tolerance)
    write_table(job.outputs["counterfactual_q"], rows)
