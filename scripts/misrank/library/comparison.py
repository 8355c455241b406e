"""The command's answers, in this process and without a file."""

import io
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
import torch
from tokenizers import Tokenizer
from tqdm import tqdm

from misrank.analysis import comparison
from misrank.analysis.bootstrap import Resampling
from misrank.analysis.cells import Row
from misrank.analysis.contests import users_circuits
from misrank.analysis.evidence import Samples, all_samples
from misrank.analysis.further import Supply, Until, score_further
from misrank.core.errors import MisrankError
from misrank.core.inventory import anchors
from misrank.core.padding import PAD
from misrank.core.tolerance import Tolerance
from misrank.fields import validate
from misrank.library.deciding import checked_standard
from misrank.library.inputs import Circuits, File, prompt_rows, user_entries
from misrank.library.models import load_model
from misrank.models.model import Model
from misrank.report.verdict import comparison_text
from misrank.scoring.in_memory import Scorer
from misrank.scoring.metrics import METRICS, available
from misrank.storage.circuit_files import is_shipped
from misrank.storage.home import workflow_folder
from misrank.storage.tables import read_table, write_table
from misrank.tasks.base import Materials, build_task
from misrank.tasks.files.prompts import Reading, freeze_rows
from misrank.tasks.files.text import word_lists
from misrank.tasks.frozen import SCORED_SPLITS
from misrank.tasks.registry import TASKS
from misrank.tasks.splits import Dealer
from misrank.workflow.config import (
    DRAWN_PROMPTS,
    Bootstrap,
    Prompts,
    Suite,
    UserTask,
    first_sample,
)

_TASK = "compare"  # as the command calls it, so that both draw the same prompts


@dataclass(frozen=True, eq=False)
class Result:
    ranking: pd.DataFrame
    decisions: pd.DataFrame
    verdicts: pd.DataFrame
    prompts: pd.DataFrame
    _text: str = field(repr=False)

    def __repr__(self) -> str:
        return self._text


def compare(
    model: Model | File | torch.nn.Module,
    prompts: File | pd.DataFrame,
    circuits: Circuits,
    *,
    size: int | None = None,
    signed: bool = False,
    answers: Literal["auto", "as_typed", "greater_than"] = "auto",
    seen: File | pd.DataFrame | None = None,
    confidence: float = 0.95,
    margin: float = 0.02,
    max_prompts: int | None = None,
    progress: bool = True,
) -> Result:
    """Decide which circuits are better, and whether faithfulness agrees. Print the result.

    `prompts` is a prompt file, a DataFrame with its columns, or a built-in task's name. `circuits`
    maps names to circuits or to their files. The options are those of `misrank compare`.
    """
    standard = checked_standard(confidence, margin)
    task = prompts if isinstance(prompts, str) and is_shipped(prompts) else None
    given = {"task": task, "prompts": None if task else "-", "seen": None if seen is None else "-"}
    validate(UserTask, {"model": "-", "answers": answers, "max_prompts": max_prompts or 0, **given})
    model = model if isinstance(model, Model) else load_model(model)
    entries = user_entries(model, circuits, size, signed)
    if not model.tokenizer_json:
        raise MisrankError("This model has no tokenizer to read text with. Load one that has.")
    tokenizer, drawing = Tokenizer.from_str(model.tokenizer_json), Prompts()
    if task:
        until = Until(DRAWN_PROMPTS if max_prompts is None else max_prompts, standard)
        sizes = first_sample(until.max_prompts)
        words = word_lists(workflow_folder(), TASKS[task].word_lists)
        source = build_task(
            TASKS[task].builder, Materials(_TASK, model.architecture, tokenizer, words)
        )
        dealer = Dealer(source, _TASK, drawing.seed, "rings", drawing.donor_draws)
        frozen = dealer.freeze(sizes)
    else:
        files = prompt_rows(prompts), None if seen is None else prompt_rows(seen)
        reading, dealer, until = Reading(answers, drawing.seed, 0, drawing.donor_draws), None, None
        frozen = freeze_rows(*files, reading, tokenizer, model.architecture)

    entries += anchors(model.graph, "head" if task and TASKS[task].level == "head" else "edge")
    scorer, supply = Scorer(model, frozen), Supply(frozen, drawing.donor_draws, dealer)
    form = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=1000, desc="Scoring", bar_format=form, disable=not progress) as bar:

        def reach(share: float) -> None:
            bar.n = round(1000 * share)
            bar.refresh()

        def report(donors: str, count: int, undecided: int) -> None:
            bar.set_description_str(f"Deciding on {count:,} prompts ({donors})", refresh=False)
            reach(count / until.max_prompts if until and undecided else 1)

        distinct = list(dict.fromkeys(entry.circuit for entry in entries))
        scores = scorer.scores(distinct, available(METRICS, frozen), reach)
        further = score_further(scorer, supply, entries, scores, until, report)

    suite = Suite()
    resampling = Resampling(
        Tolerance(suite.atol, suite.rtol), suite.bootstrap_draws, standard.confidence
    )
    is_new = bool(task) or seen is not None
    judging = comparison.Judging(resampling, Bootstrap().seed, standard.margin, not task, 0, is_new)
    found = comparison.compare(_TASK, entries, scores, frozen, further, judging)
    return Result(
        **{name: _table(rows) for name, rows in found.tables.items()},
        prompts=_prompts(found, all_samples(frozen, scores, further), tokenizer, model),
        _text=comparison_text(found, lambda name, value: f"`{name}={value}`"),
    )


def _table(rows: list[Row]) -> pd.DataFrame:
    """Through CSV, so that it has the very columns and types of the command's table."""
    labels = {"suite": "user", "task": _TASK, "weights": "published"}
    write_table(text := io.StringIO(), [labels | row for row in rows])
    return read_table(io.StringIO(text.getvalue()))


def _prompts(
    found: comparison.Comparison, samples: Samples, tokenizer: Tokenizer, model: Model
) -> pd.DataFrame:
    frozen, has_bos = found.prompts, model.architecture.bos_token_id is not None
    scored, parts, units = samples[frozen.donors], [], 0
    splits = {name: part.split for name, part in scored.items()} | frozen.splits
    for name, split in splits.items():
        ids = [row[row != PAD][int(has_bos) :].tolist() for row in split.tokens]
        part = pd.DataFrame({"prompt": tokenizer.decode_batch(ids, skip_special_tokens=False)})
        part["split"] = f"block {name}" if name in scored and name not in SCORED_SPLITS else name
        if name in scored:
            part["unit"] = units + split.units(frozen.donors)
            units = int(np.max(part["unit"])) + 1
            rows = {
                f"q_{own}": found.scores.circuits.index(circuit.identity)
                for own, circuit in users_circuits(found.entries).items()
            }
            part = part.assign(
                **{column: scored[name].agreement[row] for column, row in rows.items()}
            )
        parts.append(part)
    return pd.concat(parts, ignore_index=True).astype({"unit": "Int64"})
