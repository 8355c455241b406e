"""The typed config. Defaults are the paper's; docs/settings.md describes every key."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    model_validator,
)

from misrank.analysis.metrics import METRICS
from misrank.errors import MisrankError, nearest
from misrank.tasks.registry import TASKS

MAX_PROMPTS = 10_000  # in a split
MAX_CANDIDATES = 1_200  # of a task; its pairs grow with the square
MAX_DRAWS = 20_000


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):  # which would otherwise pass as 0 or 1
        raise ValueError("should be a number")
    return value


def _distinct(values: list[Any]) -> list[Any]:
    if not values:
        raise ValueError("should list at least one")
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"should not list {repeated[0]!r} twice")
    return values


def _one_of(names: Iterable[str]) -> AfterValidator:
    valid = list(names)

    def check(name: str) -> str:
        if name not in valid:
            raise ValueError(f"should be one of {', '.join(valid)}.{nearest(name, valid)}")
        return name

    return AfterValidator(check)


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


def _folder(value: str) -> str:
    if not value.strip() or set(value) & set("{}<>"):  # Snakemake would expand them
        raise ValueError("should name a folder, without any of { } < >")
    return value


Whole = Annotated[int, BeforeValidator(_not_boolean)]
Number = Annotated[float, BeforeValidator(_not_boolean), Field(allow_inf_nan=False)]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]
Folder = Annotated[str, AfterValidator(_folder)]
Distinct = AfterValidator(_distinct)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        keys = list(cls.model_fields)
        for key in given if isinstance(given, Mapping) else ():
            if key not in keys:
                hint = nearest(str(key), keys) or f" The keys here are {', '.join(keys)}."
                raise ValueError(f"has the unknown key {key!r}.{hint}")
        return given


class Prompts(Section):
    validation: Whole = Field(default=100, ge=2, le=MAX_PROMPTS)
    test: Whole = Field(default=100, ge=2, le=MAX_PROMPTS)
    bank: Whole = Field(default=100, ge=1, le=MAX_PROMPTS)
    seed: Seed = 0
    donors: Annotated[str, _one_of(["same_split", "counterfactual"])] = "same_split"
    donor_draws: Whole = Field(default=3, ge=1, le=20)

    @model_validator(mode="after")
    def _enough_donors(self) -> Self:
        for split in ("validation", "test"):
            if getattr(self, split) <= self.donor_draws:
                raise ValueError(
                    f"needs `{split}` above `donor_draws` ({self.donor_draws}), since a prompt's "
                    "donors are other prompts of its split"
                )
        return self


class Edits(Section):
    seeds: Annotated[list[Seed], Distinct] = list(range(810, 820))
    bands: Annotated[list[Annotated[Any, PlainValidator(_band)]], Distinct] = Field(
        default=["one", 0.05, 0.1, 0.2, 0.5, 0.75]
    )

    @model_validator(mode="after")
    def _few_enough(self) -> Self:
        if (count := len(self.seeds) * len(self.bands)) > MAX_CANDIDATES:
            raise ValueError(
                f"asks for {count} candidates a task, and the limit is {MAX_CANDIDATES}. "
                "List fewer seeds or bands"
            )
        return self


class Analysis(Section):
    metrics: Annotated[list[Annotated[str, _one_of(METRICS)]], Distinct] = list(METRICS)
    large_deficit_pp: Number = Field(default=5.0, ge=0, le=100)


class Bootstrap(Section):
    seed: Seed = 0
    confidence: Number = Field(default=0.95, gt=0, lt=1)


Tolerance = Annotated[Number, Field(ge=0)]
Draws = Annotated[Whole, Field(ge=1, le=MAX_DRAWS)]
Dtype = Literal["float32", "float64"]
Positive = Annotated[Whole, Field(ge=1)]


class Suite(Section):
    atol: Tolerance = 1e-6
    rtol: Tolerance = 1e-6
    bootstrap_draws: Draws = 1000
    dtype: Dtype = "float32"
    seeds_per_shard: Positive = 1
    edit_seed_offset: Seed = 0


class InterpBenchSuite(Suite):
    atol: Tolerance = 1e-12
    rtol: Tolerance = 1e-9
    bootstrap_draws: Draws = 10_000
    dtype: Dtype = "float64"
    seeds_per_shard: Positive = 10
    edit_seed_offset: Seed = 100_000


class Suites(Section):
    human: Suite = Suite()
    interpbench: InterpBenchSuite = InterpBenchSuite()


class Models(Section):
    folders: dict[Annotated[str, _one_of({spec.model: 0 for spec in TASKS.values()})], Folder] = {}
    fold_value_biases: bool = False
    interpbench: Annotated[str, _one_of(["published", "stand-in"])] = "published"
    stand_in_seed: Seed = 0


class Scoring(Section):
    full_logits: bool = False


class Compute(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: Positive = 1
    batch_size: Annotated[Any, PlainValidator(_batch_size)] = "auto"


class Config(Section):
    results: Folder = "results"
    tasks: Annotated[list[Annotated[str, _one_of(TASKS)]], Distinct] = list(TASKS)
    models: Models = Models()
    prompts: Prompts = Prompts()
    edits: Edits = Edits()
    scoring: Scoring = Scoring()
    analysis: Analysis = Analysis()
    bootstrap: Bootstrap = Bootstrap()
    suites: Suites = Suites()
    compute: Compute = Compute()


def parse_config(values: Mapping[str, Any]) -> Config:
    """Raises MisrankError with a line for each fault."""
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise MisrankError("\n".join(map(_explain, error.errors()))) from None


def _explain(fault: Any) -> str:
    key = ".".join(part for part in fault["loc"] if isinstance(part, str) and part != "[key]")
    subject = f"The setting `{key}`" if key else "The config"
    problem = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if fault["type"] == "model_type":
        problem = "should be a section with keys of its own"
    elif fault["type"] == "list_type":
        problem = "should be a list, in brackets"
    if not isinstance(fault["input"], Mapping):
        subject += f" has {fault['input']!r}, but"
    return f"{subject} {problem}" + ("" if problem.endswith((".", "?")) else ".")
