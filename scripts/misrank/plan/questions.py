"""The questions that misrank answers. Each is one value, whether a command or the library asks it.

A question's fields are the command's flags and the library's arguments. Those that it shares with
the config come from the config's own sections, so each default stands once.
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from misrank.core.errors import MisrankError
from misrank.discovery.registry import METHODS
from misrank.fields import NoRepeats, Positive, Whole, one_of, option
from misrank.inputs.layouts import MOST_LOOKED_ON
from misrank.plan.options import (
    MAX_PROMPTS,
    SPLIT_SIZE,
    CircuitOptions,
    ConfidenceOption,
    CurveOptions,
    Decisions,
    Dtype,
    ExamineOptions,
    FindOptions,
    LevelOption,
    PromptOptions,
)

Input = Any  # a path on the command line. The library also takes what the file would hold
DrawnPrompts = Annotated[Whole, Field(ge=10, le=2 * MAX_PROMPTS)]
Methods = Annotated[list[Annotated[str, one_of(METHODS)]], NoRepeats]
_DISCOVERY_SHARE = 0.25  # of a file's prompts, for the methods that `curve` runs
_MOST_TRAINED_ON = 200  # prompts, by each search of `find`


class Question(ConfidenceOption, Decisions, PromptOptions):
    name: ClassVar[str]  # of its command, its function and its one task
    about: ClassVar[str]

    model: Input = option(
        "M",
        "a hub name, as gpt2 or NAME@REVISION, or a folder",
        in_python="what `load_model` gives or takes",
    )
    prompts: Input = option(
        "FILE",
        "CSV, TSV, Excel, Parquet, JSON or JSON Lines",
        in_python="a prompt file, a DataFrame with its columns, or a built-in task's name",
        default=None,
    )
    seen: Input = option(
        "FILE",
        "prompts on which the circuits were found, to keep them out",
        in_python="a file or a DataFrame of the prompts on which the circuits were found",
        default=None,
    )
    dtype: Dtype = option(
        "",
        "the precision of a model that is given by name. Pythia needs float64. bfloat16 halves the "
        "weights, and is less exact",
        default="float32",
    )

    @model_validator(mode="after")
    def _one_source_of_prompts(self) -> Self:
        if (self.prompts is None) == (self.task is None):
            raise MisrankError(
                "Give either `--prompts FILE`, or `--task NAME` for a built-in task."
            )
        reads_a_file = self.seen is not None or self.columns or self.answers != "auto" or self.chat
        if self.task and reads_a_file and not getattr(self, "also", None):
            raise MisrankError(
                "`seen`, `columns`, `answers` and `chat` need a file of prompts, not a task."
            )
        if not self.task and "max_prompts" in self.model_fields_set:
            raise MisrankError(
                "`max_prompts` needs a built-in task. All of a file's prompts count."
            )
        return self

    def sections(self) -> dict[str, Any]:
        """Of the config that answers it, apart from its task."""
        return {
            "decisions": {"margin": self.margin},
            "bootstrap": {"confidence": self.confidence},
            "models": {"copy_weights": False},
        }

    def task_options(self) -> dict[str, Any]:
        return self.model_dump(include={"task", "answers", "columns", "bos", "chat", "dtype"})

    def task_files(self, path: Callable[[str], str]) -> dict[str, Any]:
        """`path` gives a circuit's or a prompt file's path as the config is to hold it."""
        return {key: path(given) for key in ("prompts", "seen") if (given := getattr(self, key))}


class Compare(CircuitOptions, Question):
    name = "compare"
    about = "decide which of your circuits is better, and see whether faithfulness agrees"

    circuits: Input = option(
        "FILE...",
        "text, or EAP-IG's JSON or .pt",
        in_python="a dict from names to circuits, to Series of scores or to files, or a list "
        "of files",
    )
    reference: Input = option(
        "FILE",
        "an established circuit too, or a task's name for the one it ships",
        in_python="an established circuit too, as in `circuits`, or a task's name for its own",
        default=None,
    )
    max_prompts: DrawnPrompts = option("N", "the most prompts that a task draws", default=2000)

    def sections(self) -> dict[str, Any]:
        if not self.task:
            return super().sections()
        return super().sections() | {"prompts": _first_sample(self.max_prompts)}

    def task_options(self) -> dict[str, Any]:
        options = super().task_options() | self.model_dump(include=set(CircuitOptions.model_fields))
        return options | {"edits": False, "max_prompts": self.max_prompts if self.task else 0}

    def task_files(self, path: Callable[[str], str]) -> dict[str, Any]:
        files = {"circuits": list(dict.fromkeys(map(path, self.circuits)))}
        return (
            super().task_files(path)
            | files
            | {"reference": self.reference and path(self.reference)}
        )


class Curve(LevelOption, CurveOptions, Question):
    name = "curve"
    about = "draw faithfulness against size, and see whether two areas really differ"

    circuits: Input = option(
        "FILE...",
        "graphs with scores; a plain list is a point",
        in_python="a dict from names to Series of scores, to files or to circuits, or a list "
        "of files. A circuit without scores is one point",
        default=(),
    )
    methods: Annotated[Methods, BeforeValidator(list)] = option(
        "NAME...", f"discovery methods to run, of {', '.join(METHODS)}", default=[]
    )
    max_prompts: DrawnPrompts = option("N", "how many prompts a task draws", default=200)

    @property
    def has_circuits(self) -> bool:
        return not isinstance(self.circuits, list | tuple | dict) or bool(self.circuits)

    @model_validator(mode="after")
    def _has_a_curve(self) -> Self:
        if not (self.methods or self.has_circuits):
            raise MisrankError("Give `circuits` with scores, or `methods`, or both.")
        return self

    def sections(self) -> dict[str, Any]:
        curves = self.model_dump(include=set(CurveOptions.model_fields)) | {"methods": True}
        sections = super().sections() | {"curves": curves, "discovery": {"seeds": [810]}}
        if self.task:  # as in MIB, each prompt has one counterfactual donor
            sections["prompts"] = _first_sample(self.max_prompts) | {
                "validation": self.max_prompts - self.max_prompts // 2,
                "test": self.max_prompts // 2,
                "donors": "counterfactual",
                "donor_draws": 1,
            }
        return sections

    def task_options(self) -> dict[str, Any]:
        share = _DISCOVERY_SHARE if self.methods and not self.task else 0
        options = {"methods": self.methods, "discovery_share": share, "level": self.level}
        return super().task_options() | options

    def task_files(self, path: Callable[[str], str]) -> dict[str, Any]:
        return super().task_files(path) | {"graphs": list(dict.fromkeys(map(path, self.circuits)))}


class Find(FindOptions, Question):
    name = "find"
    about = "find the smallest circuit that does what the model does on your prompts"

    reference: Input = option(
        "FILE",
        "a circuit to set it against, or a task's name for the one it ships",
        in_python="a circuit to set it against: a Circuit, a file, a task's name for the one it "
        "ships, or a Series of scores, of which `size` are taken",
        default=None,
    )
    seeds: Annotated[Positive, Field(le=20)] = option(
        "N", "how many searches to run, to see how far their circuits overlap", default=1
    )
    max_prompts: Annotated[DrawnPrompts, Field(ge=40)] = option(
        "N", "how many prompts a task draws", default=400
    )

    def sections(self) -> dict[str, Any]:
        discovery = {
            "seeds": list(range(810, 810 + self.seeds)),
            "prompts": _MOST_TRAINED_ON,
            "eap_ig": {"steps": 5},
        }
        if not self.task:
            return super().sections() | {"discovery": discovery}
        quarter = self.max_prompts // 4
        prompts = {"validation": quarter, "test": quarter, "bank": 1}
        return super().sections() | {
            "discovery": discovery | {"prompts": min(_MOST_TRAINED_ON, 2 * quarter)},
            "prompts": prompts | {"donors": "counterfactual", "donor_draws": 1},
        }

    def task_options(self) -> dict[str, Any]:
        find = self.model_dump(include=set(FindOptions.model_fields))
        return super().task_options() | {"find": find}

    def task_files(self, path: Callable[[str], str]) -> dict[str, Any]:
        return super().task_files(path) | {"reference": self.reference and path(self.reference)}


class Examine(ExamineOptions, CircuitOptions, Question):
    name = "examine"
    about = "check whether a circuit is enough, needed, minimal and complete, and see what it does"

    circuits: Input = option(
        "FILE...",
        "a circuit, or the folder that `find` wrote. Several are also compared with each other",
    )
    also: Input = option(
        "FILE...",
        "further prompt files, to see whether it carries over",
        in_python="a list of further prompt files or DataFrames, or a dict of them by name, to see "
        "whether it carries over",
        default=(),
    )
    max_prompts: DrawnPrompts = option("N", "how many prompts a task draws", default=200)

    def sections(self) -> dict[str, Any]:
        if not self.task:
            return super().sections()
        validation = min(MOST_LOOKED_ON, self.max_prompts // 2)
        prompts = {"validation": validation, "test": self.max_prompts - validation, "bank": 1}
        donors = {"donors": "counterfactual", "donor_draws": 1}
        return super().sections() | {"prompts": prompts | donors}

    def task_options(self) -> dict[str, Any]:
        options = super().task_options() | self.model_dump(include=set(CircuitOptions.model_fields))
        return options | {"examine": self.model_dump(include=set(ExamineOptions.model_fields))}

    def task_files(self, path: Callable[[str], str]) -> dict[str, Any]:
        lists = {"circuits": self.circuits, "also": self.also}
        files = {key: list(dict.fromkeys(map(path, given))) for key, given in lists.items()}
        return super().task_files(path) | files


class Attribute(Question):
    """How `eap` and `eap_ig` read their prompts. It has no command."""

    name = "attribute"


QUESTIONS: Mapping[str, type[Question]] = {
    kind.name: kind for kind in (Find, Examine, Compare, Curve)
}


def _first_sample(max_prompts: int) -> dict[str, Any]:
    """The sizes of the splits with which a question on a built-in task starts."""
    return dict.fromkeys(["validation", "test", "bank"], min(SPLIT_SIZE, max_prompts // 2))
