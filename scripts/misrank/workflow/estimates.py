"""What a job asks of the scheduler, and the memory and time that it asks of a cluster.

Snakemake asks just before it submits a job, when its model and prompts are there to be measured.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from misrank.core.errors import MisrankError
from misrank.core.formats import read_record
from misrank.core.interventions import INTERVENTIONS
from misrank.discovery.sizes import training_steps
from misrank.inputs.spelling import MOST_PROMPTS
from misrank.models.architecture import Architecture
from misrank.models.memory import weight_bytes
from misrank.models.outline import checkpoint_bytes
from misrank.storage.circuits import FORMAT as CIRCUITS
from misrank.storage.prompts import read_prompts
from misrank.tasks.interpbench.recipes import RECIPES
from misrank.workflow.study import Study
from misrank.workflow.task_plan import TaskPlan

FLOP_RATE = 2e10  # a quarter of what the benchmark's core does, to leave room for slower ones
_UNKNOWN_BYTES = 4e9  # of a model whose config says too little


class Need(NamedTuple):
    """Beyond what any job takes."""

    size: float = 0  # bytes
    seconds: float = 0


Estimator = Callable[[Study, Any, Any], Need]  # given the job's wildcards and inputs


def resources(
    study: Study, estimate: Estimator | None, site: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """A rule's `resources`, given the `site`'s own. Memory and time double with each retry."""

    known: dict[tuple[object, ...], Need] = {}  # it asks for each waiting job whenever one ends

    def need(wildcards: Any, input: Any) -> Need:
        # If an input is still missing, the error tells Snakemake to ask again later.
        key = (*wildcards, *(Path(path).stat().st_mtime_ns for path in input))
        if estimate and key not in known:
            with suppress(MisrankError):  # a damaged input, which is about to be made again
                known[key] = estimate(study, wildcards, input)
        return known.get(key, Need())

    def mem_mb(wildcards: Any, input: Any, attempt: int) -> int:
        return math.ceil(1000 + need(wildcards, input).size / 1e6) * 2 ** (attempt - 1)

    def runtime(wildcards: Any, input: Any, attempt: int) -> int:
        return math.ceil(10 + need(wildcards, input).seconds / 60) * 2 ** (attempt - 1)

    device = study.config.compute.device if estimate in _ON_DEVICE else "cpu"
    return {"mem_mb": mem_mb, "runtime": runtime} | _card(device, site or {})


def _card(device: str, site: Mapping[str, Any]) -> dict[str, Any]:
    """A job asks for a GPU in one way, the site's if it has one. None takes a resource away."""
    by_gres = "gpu" in str(site.get("gres") or "").partition(":")[0].lower()
    if device == "cpu":
        unwanted = ["gpu", "gpu_model", "gres"] if by_gres else ["gpu", "gpu_model"]
        return dict.fromkeys(key for key in unwanted if key in site)
    if by_gres:
        return dict.fromkeys(key for key in ("gpu", "gpu_model") if key in site)
    return {"gpu": 1} if device == "cuda" else {}


def export(study: Study, wildcards: Any, input: Any) -> Need:
    """Ours shares most of its weights with the original."""
    source = study.pinned(wildcards.model)
    stored = (checkpoint_bytes(source) if isinstance(source, str) else 0) or _UNKNOWN_BYTES
    return Need(1e9 + 2 * stored, stored / 2e6)


def training(study: Study, wildcards: Any, input: Any) -> Need:
    recipe = RECIPES[wildcards.case]
    tokens, parameters = 10 * recipe.batch_size, 12 * recipe.n_layers * recipe.d_model**2
    return Need(seconds=recipe.steps * 2 * 6 * tokens * parameters / FLOP_RATE)


def spaces(study: Study, wildcards: Any, input: Any) -> Need:
    """One pass over a few prompts, which are not yet there to be measured."""
    a = Architecture.read(Path(input.architecture))
    size = weight_bytes(a, study[wildcards.task].dtype) + max(2 * a.parameters, 2**30)
    return Need(size, 2 * MOST_PROMPTS * 50 * a.in_layers / FLOP_RATE)


def cache(study: Study, wildcards: Any, input: Any) -> Need:
    return _Passes(study, wildcards, input).need(passes=1, held=1)


def closure(study: Study, wildcards: Any, input: Any) -> Need:
    """As much as a cache, but always on the CPU."""
    return cache(study, wildcards, input)


def shard(study: Study, wildcards: Any, input: Any) -> Need:
    """No circuit costs more than a pass of the whole model."""
    paths = [input.circuits] if isinstance(input.circuits, str) else input.circuits
    circuits = sum(len(CIRCUITS.read_json(Path(path))["circuits"]) for path in paths)
    draws = study.config.prompts.donor_draws
    runs = 2 * (draws + len(INTERVENTIONS) - 1) if "mean_bank" in input.keys() else draws  # noqa: SIM118 (not a dict)
    return _Passes(study, wildcards, input).need(circuits * runs, held=2)


def controls(study: Study, wildcards: Any, input: Any) -> Need:
    """A complement, with all its edges to add up, costs up to two passes."""
    return _Passes(study, wildcards, input).need(2 * (study.config.prompts.donor_draws + 4), held=2)


def attribution(study: Study, wildcards: Any, input: Any) -> Need:
    return _Passes(study, wildcards, input).need(28, held=4)


def curve(study: Study, wildcards: Any, input: Any) -> Need:
    """Both rankings, on up to two splits."""
    plan, config = study[wildcards.task], study.config
    seeds = len(plan.discovery_blocks[wildcards.block]) if "searches" in input.keys() else 1  # noqa: SIM118
    draws = config.prompts.donor_draws if wildcards.intervention == "resample" else 1
    return _Passes(study, wildcards, input).need(
        4 * seeds * draws * (len(config.curves.shares) + 1), held=3
    )


def candidates(study: Study, wildcards: Any, input: Any) -> Need:
    """About twenty sizes, none of which costs more than a pass of the whole model."""
    return _Passes(study, wildcards, input).need(24 * study.config.prompts.donor_draws, held=3)


def examining(study: Study, wildcards: Any, input: Any) -> Need:
    """No question runs much more than each node once, unless it is told to run everything."""
    model, options = _Passes(study, wildcards, input), study[wildcards.task].examine
    runs = 100 + len(model.architecture.graph.nodes)
    return model.need(runs * (20 if options and options.run_all else 1), held=3)


def extra_samples(study: Study, wildcards: Any, input: Any) -> Need:
    """Under both kinds of donor, if no pair is decided early."""
    plan, prompts = study[wildcards.task], study.config.prompts
    circuits = 1 + len(plan.circuit_files) + len(plan.discovery.methods) * len(plan.discovery.seeds)
    splits = max(
        2, (plan.user.max_prompts if plan.user else 0) / max(prompts.validation, prompts.test)
    )
    return _Passes(study, wildcards, input).need(
        2 * splits * prompts.donor_draws * (circuits + 1), held=3
    )


def search(study: Study, wildcards: Any, input: Any) -> Need:
    plan = study[wildcards.task]
    model = _Passes(study, wildcards, input)
    level = plan.spec.level
    options = plan.search(wildcards.method).options
    graph = model.architecture.graph
    if wildcards.method == "acdc":  # a trial of an edge runs only what lies downstream
        trials = 3 * level.n_components(graph) if level.of_nodes else 2 * graph.is_edge.sum()
        passes_a_trial = 1.0 if level.of_nodes else 0.05
        passes = passes_a_trial * min(trials, options["max_steps"] or math.inf)
    elif wildcards.method == "anneal":  # a step takes a few of the prompts
        steps = options["steps"] or training_steps(level.n_components(graph))
        passes = 20 + 5 * 6 * steps / model.prompts
    else:  # forwards and backwards, with a vector for every receiver
        passes = 5 * (options.get("steps") or options.get("max_steps", 1) or math.inf)
    size, seconds = model.need(3 + passes, held=4)
    seconds = min(seconds, 2 * (options.get("max_seconds") or math.inf))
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
    return _Passes(study, wildcards, input).need(2 * 3 * runs * draws, held=2)


def bootstrap(study: Study, wildcards: Any, input: Any) -> Need:
    return _resampling(study, study[wildcards.task])


def _resampling(study: Study, plan: TaskPlan) -> Need:
    circuits, pairs = _candidates(study, plan)
    values = len(INTERVENTIONS) * len(study.metrics) * plan.suite.bootstrap_draws
    return Need(12 * values * circuits, 6e-8 * values * pairs)


def tables(study: Study, wildcards: Any, input: Any) -> Need:
    """Any pair may misrank in half of its cells, and then takes a row."""
    cells = len(INTERVENTIONS) * len(study.metrics)
    plans = [study[task] for task in study.tasks]
    rows = cells / 2 * sum(_candidates(study, p)[1] for p in plans)
    draws = max((_resampling(study, plan).size for plan in plans), default=0)  # for the regret
    return Need(600 * rows + draws, 1e-4 * rows)


_ON_DEVICE = (
    spaces,
    cache,
    shard,
    controls,
    attribution,
    curve,
    candidates,
    examining,
    extra_samples,
    search,
    restoration,
)


class _Passes:
    """The cost of running a job's model on the largest split of its prompts."""

    def __init__(self, study: Study, wildcards: Any, input: Any) -> None:
        plan, compute = study[wildcards.task], study.config.compute
        a = self.architecture = Architecture.read(Path(input.architecture))
        # Some of the weights may stay in the hub's cache.
        self._stored = max(Path(input.weights).stat().st_size, 2 * a.parameters)
        prompts = read_prompts(Path(input.prompts))
        count, length = max(split.sequences.shape for split in prompts.splits.values())
        self.prompts = max(map(len, prompts.splits.values()))
        logits = count * len(prompts.positions) * a.d_vocab_out
        self._flop = 2 * (count * length * a.in_layers + logits * a.d_model)
        self._weights = weight_bytes(a, plan.dtype)
        width = 8 if plan.dtype == "float64" else 4
        prompt_bytes = length * (a.cached_per_token + len(a.graph.sources) * a.d_model) * width
        # Beyond this, the prompts are taken in batches. A GPU's are larger, and pass through here.
        most = 2**32 if compute.device == "cuda" else 2**30
        most = (
            most if compute.batch_size == "auto" else max(2**30, compute.batch_size * prompt_bytes)
        )
        self._batch = min(count * prompt_bytes, max(most, prompt_bytes)) + 8 * min(logits, 2**24)

    def need(self, passes: float, held: int) -> Need:
        """`held` counts the batches' worth of values. The file is mapped while it is converted."""
        size = self._weights + max(self._stored, held * self._batch)
        return Need(size, passes * self._flop / FLOP_RATE)


def _candidates(study: Study, plan: TaskPlan) -> tuple[int, float]:
    """At most how many circuits and pairs a task has."""
    pools = [len(plan.discovery.seeds)] * len(plan.discovery.methods) + [len(plan.circuit_files)]
    if plan.edits:
        pools.append(len(plan.config.edits.seeds) * len(study.config.edits.bands))
    across = math.comb(len(plan.discovery.methods), 2) * len(plan.discovery.seeds) ** 2
    return 3 + sum(pools), across + sum(size * (size + 1) / 2 for size in pools)
