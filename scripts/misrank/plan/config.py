"""The typed config. Defaults are the paper's; docs/settings.md describes every key."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PlainValidator,
    create_model,
    model_validator,
)

from misrank.core.errors import MisrankError, nearest
from misrank.core.interventions import INTERVENTIONS
from misrank.core.inventory import GIVEN_POOLS
from misrank.core.tolerance import BFLOAT16
from misrank.discovery.registry import FINDER, METHODS, PAPERS_METHODS, RIVAL
from misrank.fields import (
    Distinct,
    Folder,
    NoRepeats,
    Number,
    Positive,
    Section,
    Seed,
    Whole,
    one_of,
    validate,
)
from misrank.plan.options import (
    MAX_EXAMINED,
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
    Share,
)
from misrank.restoration.groups import Grouping
from misrank.scoring.metrics import METRICS
from misrank.tasks.frozen import DONORS
from misrank.tasks.registry import TASKS

MAX_CANDIDATES = 1_200  # of a task; its pairs grow with the square
MAX_DRAWS = 20_000
MAX_CIRCUITS = 100  # of a user, in one task


def _band(value: Any) -> str | float:
    if value == "one":
        return value
    try:
        if 0 < float(value) <= 1 and not isinstance(value, bool):
            return float(value)
    except (TypeError, ValueError):
        pass
    raise ValueError("should be `one`, or a share of the reference above 0 and at most 1, as 0.05")


def _batch_size(value: Any) -> str | int:
    if value == "auto":
        return value
    if str(value).isdecimal() and int(value) > 0:
        return int(value)
    raise ValueError("should be `auto` or a positive whole number")


class Prompts(Section):
    validation: Whole = Field(default=SPLIT_SIZE, ge=2, le=MAX_PROMPTS)
    test: Whole = Field(default=SPLIT_SIZE, ge=2, le=MAX_PROMPTS)
    bank: Whole = Field(default=SPLIT_SIZE, ge=1, le=MAX_PROMPTS)
    seed: Seed = 0
    donors: Annotated[str, one_of(DONORS)] = "same_split"
    donor_draws: Whole = Field(default=3, ge=1, le=20)

    @model_validator(mode="after")
    def _enough_donors(self) -> Self:
        for split in ("validation", "test"):
            if getattr(self, split) < self.donor_draws + 2:
                raise ValueError(
                    f"needs `{split}` to be at least {self.donor_draws + 2}: a split must hold a "
                    "prompt, its `donor_draws` donors, and one more for the wrong-prompt control"
                )
        return self


Band = Annotated[Any, PlainValidator(_band)]


class Edits(Section):
    seeds: Annotated[list[Seed], Distinct] = list(range(810, 820))
    bands: Annotated[list[Band], Distinct] = ["one", 0.05, 0.1, 0.2, 0.5, 0.75]

    @model_validator(mode="after")
    def _few_enough(self) -> Self:
        if (count := len(self.seeds) * len(self.bands)) > MAX_CANDIDATES:
            raise ValueError(
                f"asks for {count} candidates a task, and the limit is {MAX_CANDIDATES}. "
                "List fewer seeds or bands"
            )
        return self


class Analysis(Section):
    metrics: Annotated[list[Annotated[str, one_of(METRICS)]], Distinct] = [
        "kl",
        "ld",
        "pd",
        "agreement",
    ]
    large_deficit_pp: Number = Field(default=5.0, ge=0, le=100)


class BootstrapOptions(ConfidenceOption):
    seed: Seed = 0


class Curves(CurveOptions):
    methods: bool = False


Tolerance = Annotated[Number, Field(ge=0)]
Draws = Annotated[Whole, Field(ge=1, le=MAX_DRAWS)]

_sections: dict[str, Any] = {name: (m.options, m.options()) for name, m in METHODS.items()}
_EachMethod: Any = create_model("EachMethod", __base__=Section, **_sections)


class Searches(_EachMethod):  # type: ignore[misc]
    methods: Annotated[list[Annotated[str, one_of(METHODS)]], NoRepeats] = PAPERS_METHODS
    seeds: Annotated[list[Seed], Distinct, Field(max_length=200)] = list(range(810, 820))
    prompts: Whole = Field(default=100, ge=2, le=MAX_PROMPTS)
    size: Positive | None = None  # the reference's


class Override(Section):
    """Some tasks, and keys of `Searches`, which are checked once they are laid over the rest."""

    model_config = ConfigDict(extra="allow")
    tasks: Annotated[list[str], Distinct]


class Discovery(Searches):
    per_task: list[Override] = []


FileName = Annotated[str, Field(min_length=1), AfterValidator(os.path.expanduser)]


class TaskOptions(LevelOption, CircuitOptions, PromptOptions):
    """All of a user's task but its model and files."""

    max_prompts: Whole = Field(default=0, ge=0, le=2 * MAX_PROMPTS)
    discovery_share: Number = Field(default=0.0, ge=0, lt=1)
    edits: bool = True
    methods: Annotated[list[Annotated[str, one_of(METHODS)]], NoRepeats] = []
    dtype: Dtype | None = None
    find: FindOptions | None = None
    examine: ExamineOptions | None = None


class UserTask(TaskOptions):
    model: Folder
    prompts: FileName | None = None
    seen: FileName | None = None
    reference: FileName | None = None
    circuits: Annotated[list[FileName], NoRepeats, Field(max_length=MAX_CIRCUITS)] = []
    graphs: Annotated[list[FileName], NoRepeats, Field(max_length=MAX_CIRCUITS)] = []
    also: Annotated[list[FileName], NoRepeats, Field(max_length=MAX_EXAMINED)] = []

    @model_validator(mode="after")
    def _examines_alone(self) -> Self:
        others = self.find, self.reference, self.graphs, self.methods, self.discovery_share
        if self.examine and (any(others) or not 0 < len(self.circuits) <= MAX_EXAMINED):
            raise ValueError(
                f"has `examine`, so it needs from 1 to {MAX_EXAMINED} `circuits`, and can't have "
                "`find`, `reference`, `graphs`, `methods` or `discovery_share`"
            )
        if self.also and not self.examine:
            raise ValueError("has `also`, which needs `examine`")
        return self

    @model_validator(mode="after")
    def _one_source_of_prompts(self) -> Self:
        if bool(self.prompts) == bool(self.task):
            raise ValueError("needs either `prompts`, a file, or `task`, a built-in task")
        of_a_file = self.seen, self.discovery_share, self.columns, self.answers != "auto", self.chat
        if self.task and any(of_a_file) and not self.also:
            raise ValueError(
                "has `seen`, `discovery_share`, `columns`, `answers` or `chat`, which need a file "
                "of `prompts`"
            )
        others = self.circuits, self.graphs, self.methods, self.size, self.discovery_share
        if self.find and (any(others) or self.level):
            raise ValueError(
                "has `find`, so it can't have `circuits`, `graphs`, `methods`, `discovery_share` "
                "or a `size` or `level` outside `find`"
            )
        if self.prune and self.reference and (self.edits or self.methods):
            raise ValueError("has `prune`, which would change the size that its reference gives")
        if self.prompts and self.max_prompts:
            raise ValueError("has `max_prompts`, which needs a built-in `task` to draw them from")
        return self


def _task_name(name: str) -> str:
    if name in (*TASKS, "all") or not (name.strip() and name.isprintable()):
        raise ValueError("should be a name on one line, and not `all` or a built-in task's")
    return name


_PAPERS_MIX = {"resample": 0.5, "mean": 0.25, "zero": 0.25}


def _mix(given: dict[str, float]) -> dict[str, float]:
    if not any((shares := _PAPERS_MIX | given).values()):
        raise ValueError("needs a share above 0")
    return shares


Shares = dict[Annotated[str, one_of(INTERVENTIONS)], Annotated[Number, Field(ge=0)]]


def _descending(levels: list[float]) -> list[float]:
    if levels != sorted(levels, reverse=True):
        raise ValueError("should go from the largest to the smallest")
    return levels


Pool = Annotated[str, one_of([*GIVEN_POOLS, *METHODS])]


class Restoration(Section):
    pools: Annotated[list[Pool], NoRepeats] = PAPERS_METHODS
    min_deficit_pp: Number = Field(default=0.5, ge=0, le=100)
    seed: Seed = 0
    levels: Annotated[list[Share], Distinct, AfterValidator(_descending)] = [0.8, 0.4, 0.2, 0.1]
    attempts: Whole = Field(default=5, ge=1, le=1000)
    groups: Grouping = "layer"


class Suite(Section):
    atol: Tolerance = 1e-6
    rtol: Tolerance = 1e-6
    bootstrap_draws: Draws = 1000
    dtype: Dtype = "float32"
    seeds_per_shard: Positive = 1
    edit_seed_offset: Seed = 0
    restoration_cases: Whole = Field(default=50, ge=0, le=1000)
    restoration_mix: Annotated[Shares, AfterValidator(_mix)] = _PAPERS_MIX
    restoration_shards: Annotated[Positive, Field(le=1000)] = 4

    def tolerance(self, dtype: str) -> dict[str, float]:
        least = BFLOAT16 if dtype == "bfloat16" else (0, 0)
        return {"atol": max(self.atol, least[0]), "rtol": max(self.rtol, least[1])}


class InterpBenchSuite(Suite):
    atol: Tolerance = 1e-12
    rtol: Tolerance = 1e-9
    bootstrap_draws: Draws = 10_000
    dtype: Dtype = "float64"
    seeds_per_shard: Positive = 10
    edit_seed_offset: Seed = 100_000
    restoration_shards: Annotated[Positive, Field(le=1000)] = 1


class Suites(Section):
    human: Suite = Suite()
    interpbench: InterpBenchSuite = InterpBenchSuite()


class Models(Section):
    folders: dict[Annotated[str, one_of({spec.model: 0 for spec in TASKS.values()})], Folder] = {}
    copy_weights: bool = True
    fold_value_biases: bool = False
    interpbench: Annotated[str, one_of(["published", "stand-in"])] = "published"
    stand_in_seed: Seed = 0


class Scoring(Section):
    full_logits: bool = False


class Replication(Section):
    prompt_seeds: Annotated[list[Seed], Distinct, Field(max_length=100)] = [1, 2, 3, 4, 5]
    large_prompts: Annotated[int, Field(ge=160, le=10_000)] = 1000


class Compute(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: Positive = 1
    batch_size: Annotated[Any, PlainValidator(_batch_size)] = "auto"


class Config(Section):
    results: Folder = "results"
    tasks: Annotated[list[str], Distinct] = list(TASKS)
    user_tasks: dict[Annotated[str, AfterValidator(_task_name)], UserTask] = {}
    models: Models = Models()
    prompts: Prompts = Prompts()
    edits: Edits = Edits()
    discovery: Discovery = Discovery()
    scoring: Scoring = Scoring()
    analysis: Analysis = Analysis()
    bootstrap: BootstrapOptions = BootstrapOptions()
    decisions: Decisions = Decisions()
    curves: Curves = Curves()
    restoration: Restoration = Restoration()
    replication: Replication = Replication()
    suites: Suites = Suites()
    compute: Compute = Compute()

    def searches(self, task: str, user: TaskOptions | None = None) -> Searches:
        """A task's discovery settings: the common ones, then its own, then each override."""
        values = self.discovery.model_dump(exclude={"per_task"})
        if user:
            values |= {"methods": user.methods, "size": user.size or values["size"]}
        if user and user.find:
            values["methods"] = [FINDER, RIVAL]
            values[FINDER]["size"] = user.find.size
        for override in (one for one in self.discovery.per_task if task in one.tasks):
            for key, value in (override.model_extra or {}).items():
                both_sections = isinstance(value, Mapping) and isinstance(values.get(key), Mapping)
                values[key] = {**values[key], **value} if both_sections else value
        return validate(Searches, values, "discovery.per_task")


def parse_config(values: Mapping[str, Any]) -> Config:
    """Raises MisrankError with a line for each fault."""
    config = validate(Config, values)
    known = [*TASKS, *config.user_tasks]
    overridden = [task for override in config.discovery.per_task for task in override.tasks]
    for key, tasks in (("tasks", config.tasks), ("discovery.per_task.tasks", overridden)):
        for task in tasks:
            if task not in known:
                hint = nearest(task, known) or f" The tasks are {', '.join(known)}."
                raise MisrankError(f"The setting `{key}` has {task!r}, which is no task.{hint}")
            config.searches(task, config.user_tasks.get(task))
    for name in config.tasks if len(config.tasks) > 1 else ():
        if (user := config.user_tasks.get(name)) and (user.find or user.examine):
            raise MisrankError(
                f"The task {name!r} has `{'find' if user.find else 'examine'}`, so it must be the "
                "only one in `tasks`. Run the others with another `results` folder."
            )
    return config
