"""Refuse, before any job runs, what a job would only refuse after heavy work."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from misrank.core.errors import MisrankError
from misrank.core.interventions import INTERVENTIONS
from misrank.core.padding import lengths
from misrank.core.wording import in_bytes
from misrank.models.architecture import Architecture
from misrank.models.memory import check_memory
from misrank.models.outline import checkpoint_bytes, outline
from misrank.plan.config import Config
from misrank.storage.provenance import Recipe
from misrank.tasks.frozen import SCORED_SPLITS, FrozenPrompts
from misrank.tasks.registry import SHAPES
from misrank.workflow.curve_files import CurvePlan
from misrank.workflow.study import Study
from misrank.workflow.task_plan import TaskPlan


def preflight(
    study: Study, results: Path, pending: Sequence[Recipe] | None = None, local: bool = True
) -> None:
    """Reads users' files with the model's tokenizer and shape alone, and adds up what it needs.

    Given the `pending` jobs, only the tasks whose caches they write need room. Memory is checked
    where the jobs are `local`.
    """
    writers = ["cache_activations"]
    if study.config.scoring.full_logits:
        writers.append("score_circuits")
    growing = {job.wildcards["task"] for job in pending or () if job.rule in writers}
    exporting = {job.wildcards["model"] for job in pending or () if job.rule == "export_model"}
    needed, exports = 0, set()
    for plan in study.plans.values():
        extent = _check_task(study, plan, results)
        if local and extent.architecture:  # a GPU takes the weights one at a time
            dtype = "bfloat16" if study.config.compute.device == "cuda" else plan.dtype
            check_memory(plan.source, extent.architecture, dtype)
        is_exported = (results / "models" / plan.model / "weights.safetensors").exists()
        if plan.model in exporting or (pending is None and not is_exported):
            exports.add(plan.model)
        if plan.compares and (pending is None or plan.key in growing):
            stored = sum(path.stat().st_size for path in results.glob(f"tasks/{plan.key}/**/*.h5"))
            needed += max(0, _cache_bytes(study.config, plan, extent) - stored)
    # An export gives every head keys and values of its own, which adds up to a quarter.
    sources = map(study.pinned, exports & study.sources.keys())
    needed += sum(
        checkpoint_bytes(source) * 5 // 4 for source in sources if isinstance(source, str)
    )
    existing = next(filter(Path.exists, (results.absolute(), *results.absolute().parents)))
    if needed > (free := shutil.disk_usage(existing).free):
        raise MisrankError(
            f"The study's weights and caches need about {in_bytes(needed)} more, and "
            f"{existing} has {in_bytes(free)} free. Use fewer prompts or tasks, or a folder on "
            "a larger disk."
        )


def check_device(study: Study) -> None:
    if study.config.compute.device == "cuda":
        from misrank.models.model import choose_device  # imports torch

        choose_device("cuda")


class _Extent(NamedTuple):
    """Of a task's validation and test prompts together."""

    architecture: Architecture | None  # unknown for a case, whose caches are small
    prompts: int
    tokens: int


def _check_task(study: Study, plan: TaskPlan, results: Path) -> _Extent:
    settings = study.config.prompts
    prompts = settings.validation + settings.test
    sequences = prompts
    if settings.donors == "counterfactual":
        sequences += prompts * settings.donor_draws
    extent = _Extent(SHAPES.get(plan.spec.model), prompts, sequences * plan.spec.length)
    if not plan.user:
        return extent
    from misrank.discovery.sizes import check_size
    from misrank.inputs.circuit_files import CircuitChoice, read_entry, read_graph
    from misrank.inputs.dealing import discovery_pool
    from misrank.inputs.prompts import Reading, read_file
    from misrank.inputs.text import word_lists
    from misrank.tasks.base import Materials, build_task

    if isinstance(source := study.pinned(plan.model), MisrankError):
        raise source
    # An export of this very model spares a look at the hub.
    ledger, export = study.ledger, f"models/{plan.model}"
    names = f"{export}/tokenizer.json", f"{export}/architecture.json"
    is_same = (ledger.record(names[0]) or {}).get("settings", {}).get("source") == source
    if is_same and all(map(ledger.is_intact, names)):
        outlined = outline(str(results / export))
    else:
        outlined = outline(plan.source, source)
    if not outlined:
        return extent._replace(architecture=None)
    shape, tokenizer = outlined
    architecture = shape.starting(plan.user.bos)
    choice = CircuitChoice(plan.user.size, plan.user.signed, plan.user.prune)
    for path in filter(None, [plan.user.reference, *plan.user.circuits]):
        read_entry(Path(path), architecture, "user", path, choice)
    for graph in plan.graph_files.values():
        read_graph(graph, architecture)
    if plan.find:
        level = plan.spec.level
        check_size(plan.find.size, level, level.n_components(architecture.graph))
    seen_file = Path(plan.user.seen) if plan.user.seen else None

    def freeze(path: Path, reading: Reading) -> FrozenPrompts:
        """The model has not yet said whether answers need a space, so either way will do."""
        try:
            return read_file(path, seen_file, reading, tokenizer, shape, spaced=["word"]).frozen
        except MisrankError as error:
            with suppress(MisrankError):
                return read_file(path, seen_file, reading, tokenizer, shape, spaced=[]).frozen
            raise error

    for also in plan.also_files.values():
        freeze(also, plan.also_reading)
    if not plan.user.prompts:
        words = word_lists(study.checkout, plan.spec.word_lists)
        build_task(plan.spec.builder, Materials(plan.key, architecture, tokenizer, words))
        return extent._replace(architecture=architecture)

    prompt_file = Path(plan.user.prompts)
    if plan.key in CurvePlan(study).tasks:
        freeze(prompt_file, plan.curve_reading)
    if not (plan.compares or plan.examine or plan.discovery.methods):
        return extent
    frozen = freeze(prompt_file, plan.reading)
    splits = frozen.splits
    if plan.discovery.methods:
        discovery_pool(frozen, plan.name)
    objectives = {plan.search(method).objective for method in plan.discovery.methods}
    if objectives - {"kl"} and not splits["test"].options.size:
        raise MisrankError(
            f"Discovery on the task {plan.name!r} needs answers, and its file has none. "
            "Add them, or use methods whose `objective` is `kl`. EAP can't have that objective."
        )
    scored = [splits[name] for name in SCORED_SPLITS]
    tokens = sum(int(lengths(split.sequences).sum()) for split in scored)
    return _Extent(architecture, sum(map(len, scored)), tokens)


def _cache_bytes(config: Config, plan: TaskPlan, extent: _Extent) -> int:
    if (architecture := extent.architecture) is None:
        return 0
    numbers = extent.tokens * architecture.cached_per_token
    if config.scoring.full_logits:
        circuits = 3 + len(plan.discovery.seeds) * len(plan.discovery.methods)
        if plan.edits:
            circuits += len(config.edits.seeds) * len(config.edits.bands)
        runs = circuits * (config.prompts.donor_draws + len(INTERVENTIONS) - 1) * extent.prompts
        numbers += runs * architecture.d_vocab_out
    return numbers * (8 if plan.dtype == "float64" else 4)
