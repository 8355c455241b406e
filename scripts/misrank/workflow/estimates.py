"""The memory and time that a job asks of a cluster.

Snakemake asks just before it submits a job, when its model and prompts are there to be measured.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from misrank.core.errors import MisrankError
from misrank.models.architecture import Architecture
from misrank.storage.circuits import FORMAT as CIRCUITS
from misrank.storage.records import read_record
from misrank.tasks.interpbench.recipes import RECIPES
from misrank.tasks.registry import SHAPES
from misrank.workflow.study import Study
from misrank.workflow.task_plan import TaskPlan

FLOP_RATE = 2e10  # a quarter of what the benchmark's core does, to leave room for slower ones
_UNKNOWN_PARAMETERS = 5e8  # of a hub model that has not been fetched yet


class Need(NamedTuple):
    """Beyond what any job takes."""

    size: float = 0  # bytes
    seconds: float = 0


Estimate = Callable[[Study, Any, Any], Need]  # given the job's wildcards and inputs


def resources(study: Study, estimate: Estimate = lambda *_: Need()) -> dict[str, Any]:
    """A rule's `resources`. Memory and time double with each retry."""

    known: dict[tuple[object, ...], Need] = {}  # it asks for each waiting job whenever one ends

    def need(wildcards: Any, input: Any) -> Need:
        # If an input is still missing, the error tells Snakemake to ask again later.
        key = (*wildcards, *(Path(path).stat().st_mtime_ns for path in input))
        try:
            if key not in known:
                known[key] = estimate(study, wildcards, input)
            return known[key]
        except MisrankError:  # a damaged input, which the job itself will explain
            return Need()

    def mem_mb(wildcards: Any, input: Any, attempt: int) -> int:
        return math.ceil(1000 + need(wildcards, input).size / 1e6) * 2 ** (attempt - 1)

    def runtime(wildcards: Any, input: Any, attempt: int) -> int:
        return math.ceil(10 + need(wildcards, input).seconds / 60) * 2 ** (attempt - 1)

    on_gpu = study.config.compute.device == "cuda" and estimate in _ON_DEVICE
    return {"mem_mb": mem_mb, "runtime": runtime} | ({"gpu": 1} if on_gpu else {})


def export(study: Study, wildcards: Any, input: Any) -> Need:
    """The original and ours are held together, and perhaps checked in float64."""
    plan = next(plan for plan in study.plans.values() if plan.model == wildcards.model)
    if shape := SHAPES.get(plan.spec.model):
        parameters = float(_in_layers(shape) + 2 * shape.d_vocab * shape.d_model)
    else:  # a folder may hold 16-bit weights
        stored = max((Path(path).stat().st_size for path in input), default=0)
        parameters = stored / 2 or _UNKNOWN_PARAMETERS
    return Need(1e9 + 24 * parameters, parameters / 1e6)


def training(study: Study, wildcards: Any, input: Any) -> Need:
    recipe = RECIPES[wildcards.case]
    tokens, parameters = 10 * recipe.batch_size, 12 * recipe.n_layers * recipe.d_model**2
    return Need(seconds=recipe.steps * 2 * 6 * tokens * parameters / FLOP_RATE)


def cache(study: Study, wildcards: Any, input: Any) -> Need:
    return _Passes(study[wildcards.task], input).need(passes=1, held=1)


def shard(study: Study, wildcards: Any, input: Any) -> Need:
    """No circuit costs more than a pass of the whole model."""
    paths = [input.circuits] if isinstance(input.circuits, str) else input.circuits
    circuits = sum(len(CIRCUITS.read_json(Path(path))["circuits"]) for path in paths)
    draws = study.config.prompts.donor_draws
    runs = 2 * (draws + 2) if "mean_bank" in input.keys() else draws  # noqa: SIM118 (not a dict)
    return _Passes(study[wildcards.task], input).need(circuits * runs, held=2)


def search(study: Study, wildcards: Any, input: Any) -> Need:
    plan, own = study[wildcards.task], study.search_settings(wildcards.task, wildcards.method)
    model = _Passes(plan, input)
    graph = model.architecture.graph
    if wildcards.method == "acdc":  # a trial of an edge runs only what lies downstream
        trials, each = (
            (3 * len(graph.heads), 1.0)
            if own["level"] == "head"
            else (2 * graph.is_edge.sum(), 0.05)
        )
        passes = each * min(trials, own["max_steps"] or math.inf)
    else:  # forwards and backwards, with a vector for every receiver
        passes = 5 * (own.get("steps") or own.get("max_steps", 1) or math.inf)
    size, seconds = model.need(3 + passes, held=4)
    seconds = min(seconds, 2 * (own.get("max_seconds") or math.inf))
    return Need(size, seconds * len(plan.discovery_blocks[wildcards.block]))


def restoration(study: Study, wildcards: Any, input: Any) -> Need:
    """Two circuits under three conditions, if half of the attempts are made."""
    plan, config = study[wildcards.task], study.config
    cases = [c for c in read_record(Path(input.cohort))["cases"] if c["task"] == plan.key]
    draws = sum(
        config.prompts.donor_draws if case["intervention"] == "resample" else 1
        for case in cases[int(wildcards.part) :: plan.suite.restoration_shards]
    )
    runs = len(config.restoration.levels) * (config.restoration.attempts / 2 + 1)
    return _Passes(plan, input).need(2 * 3 * runs * draws, held=2)


def bootstrap(study: Study, wildcards: Any, input: Any) -> Need:
    plan = study[wildcards.task]
    circuits, pairs = _candidates(study, plan)
    values = 3 * len(study.metrics) * plan.suite.bootstrap_draws
    return Need(12 * values * circuits, 4e-8 * values * pairs)


def tables(study: Study, wildcards: Any, input: Any) -> Need:
    """Any pair may misrank in half of its cells, and then takes a row."""
    rows = 1.5 * len(study.metrics) * sum(_candidates(study, p)[1] for p in study.plans.values())
    return Need(600 * rows, 1e-4 * rows)


_ON_DEVICE = (cache, shard, search, restoration)


class _Passes:
    """The cost of running a job's model on the largest split of its prompts."""

    def __init__(self, plan: TaskPlan, input: Any) -> None:
        from misrank.storage.prompts import read_prompts  # HDF5 is slow to import

        self._stored = Path(input.weights).stat().st_size
        a = self.architecture = Architecture.read(Path(input.architecture))
        prompts = read_prompts(Path(input.prompts))
        count, length = max(split.sequences.shape for split in prompts.splits.values())
        logits = count * len(prompts.positions) * a.d_vocab_out
        self._flop = 2 * (count * length * _in_layers(a) + logits * a.d_model)
        self._width = 8 if plan.dtype == "float64" else 4
        per_token = a.cached_per_token + len(a.graph.sources) * a.d_model
        # Beyond these, the prompts are taken in batches.
        self._batch = min(count * length * per_token * self._width, 2**30) + 8 * min(logits, 2**24)

    def need(self, passes: float, held: int) -> Need:
        """`held` counts the batches' worth of values. Weights may be converted, or packed."""
        weights = self._stored * (1 + self._width / 4)
        return Need(weights + held * self._batch, passes * self._flop / FLOP_RATE)


def _in_layers(a: Architecture) -> int:
    """The parameters that every token meets."""
    return a.n_layers * a.d_model * (4 * a.n_heads * a.d_head + (2 + a.gated_mlp) * a.d_mlp)


def _candidates(study: Study, plan: TaskPlan) -> tuple[int, float]:
    """At most how many circuits and pairs a task has."""
    pools = [len(plan.discovery.seeds)] * len(plan.discovery.methods) + [len(plan.circuit_files)]
    pools.append(plan.edits * len(plan.edit_seeds) * len(study.config.edits.bands))
    return 3 + sum(pools), sum(size * (size + 1) / 2 for size in pools)
