"""How one task's prompts are drawn or read, and how its circuits are searched for and judged.

The workflow hands these parts to its steps, and the library passes them to the same functions.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

from misrank.analysis.betting import DecisionCriteria
from misrank.analysis.bootstrap import Resampling
from misrank.analysis.checklist.examination import Checking
from misrank.analysis.checklist.sufficiency import Levels
from misrank.analysis.comparison import Judging
from misrank.analysis.decisions import BlockLimit
from misrank.analysis.finding import Choosing
from misrank.analysis.size_curves import Tracing
from misrank.core.levels import EDGE, LEVELS, Level
from misrank.core.seen import Seen
from misrank.core.tolerance import Tolerance
from misrank.discovery.record import SearchPlan
from misrank.discovery.registry import FINDER, METHODS, RIVAL
from misrank.fields import validate
from misrank.inputs.prompt_file import read_prompt_file
from misrank.inputs.prompts import Given, Reading
from misrank.models.architecture import Bos
from misrank.plan.config import Config, Searches, Suite, TaskOptions
from misrank.plan.options import ExamineOptions, FindOptions
from misrank.plan.questions import Question
from misrank.tasks.frozen import Donors
from misrank.tasks.registry import TASKS, TaskSpec


@dataclass(frozen=True)
class Plan:
    config: Config
    name: str  # as the tables show it
    spec: TaskSpec
    options: TaskOptions | None  # of a user's task
    has_seen_file: bool
    seen: Seen  # what its circuits say that they were found or chosen on

    @property
    def suite(self) -> Suite:
        suites = self.config.suites
        return suites.interpbench if self.spec.suite == "interpbench" else suites.human

    @property
    def weights(self) -> str:
        return self.config.models.interpbench if self.spec.suite == "interpbench" else "published"

    @property
    def labels(self) -> dict[str, str]:
        return {"suite": self.spec.suite, "task": self.name, "weights": self.weights}

    @property
    def find(self) -> FindOptions | None:
        return self.options.find if self.options else None

    @property
    def examine(self) -> ExamineOptions | None:
        return self.options.examine if self.options else None

    @property
    def dtype(self) -> str:
        return (self.options and self.options.dtype) or self.suite.dtype

    # Prompts

    @property
    def from_file(self) -> bool:
        """Otherwise its prompts come from a template."""
        return not self.spec.builder

    @property
    def bos(self) -> Bos:
        return self.options.bos if self.options else "auto"

    @property
    def donors(self) -> Donors:
        """Of prompts from a template. A user's decisions need independent units."""
        donors = cast(Donors, self.config.prompts.donors)
        return "rings" if self.options and donors == "same_split" else donors

    @property
    def split_sizes(self) -> dict[str, int]:
        return self.config.prompts.model_dump(include={"validation", "test", "bank"})

    @property
    def reading(self) -> Reading:
        assert self.options is not None
        return Reading(
            **self.options.model_dump(
                include={"answers", "discovery_share", "columns", "bos", "chat"}
            ),
            **self.config.prompts.model_dump(include={"seed", "donor_draws"}),
            seen=tuple(sorted(self.seen)),
            purpose="find" if self.find else "examine" if self.examine else "splits",
        )

    @property
    def curve_reading(self) -> Reading:
        needs_bank = "mean" in self.config.curves.interventions
        return self.reading._replace(purpose="curves with a bank" if needs_bank else "curves")

    @property
    def also_reading(self) -> Reading:
        """Of the further files of `examine`, in which every prompt is scored."""
        return self.reading._replace(purpose="curves")

    @property
    def block_limit(self) -> BlockLimit | None:
        if not (self.options and self.options.max_prompts):
            return None
        return BlockLimit(self.options.max_prompts, self.criteria)

    # Searches

    @cached_property
    def discovery(self) -> Searches:
        return self.config.searches(self.name, self.options)

    @property
    def find_searches(self) -> list[tuple[str, int]]:
        """Each one's method and seed."""
        seeds = self.discovery.seeds
        return [*((FINDER, seed) for seed in seeds), (RIVAL, seeds[0])]

    @property
    def curve_level(self) -> Level:
        """What the sizes of plain lists are counted in, beside the curves."""
        has_methods = self.config.curves.methods and self.discovery.methods
        return self.spec.level if has_methods or (self.options and self.options.level) else EDGE

    def search(self, method: str) -> SearchPlan:
        options = getattr(self.discovery, method).model_dump()
        return SearchPlan(
            builder=METHODS[method].builder,
            objective=options.pop("objective") or self.spec.attribution_objective,
            level=self.spec.level,
            options=options,
        )

    # Conclusions

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(**self.suite.tolerance(self.dtype))

    @property
    def criteria(self) -> DecisionCriteria:
        return DecisionCriteria(self.config.bootstrap.confidence, self.config.decisions.margin)

    @property
    def resampling(self) -> Resampling:
        return Resampling(self.tolerance, self.suite.bootstrap_draws, self.criteria.confidence)

    @property
    def judging(self) -> Judging:
        return Judging(
            resampling=self.resampling,
            seed=self.config.bootstrap.seed,
            margin=self.criteria.margin,
            from_file=self.from_file,
            discovery_share=self.options.discovery_share if self.options else 0,
            seen=not self.from_file or self.has_seen_file,
        )

    @property
    def tracing(self) -> Tracing:
        curves = self.config.curves
        return Tracing(
            shares=curves.shares,
            q_level=curves.q_level,
            standard=self.criteria,
            tolerance=self.tolerance,
            from_file=self.from_file,
        )

    @property
    def choosing(self) -> Choosing:
        assert self.find is not None
        return Choosing(
            **self.find.model_dump(include={"size", "q_level", "kl_level"}),
            criteria=self.criteria,
            tolerance=self.tolerance,
            from_file=self.from_file,
        )

    @property
    def checking(self) -> Checking:
        assert self.examine is not None
        return Checking(
            levels=Levels(self.examine.q_level, self.examine.kl_level),
            criteria=self.criteria,
            from_file=self.from_file,
            seen=self.judging.seen,
        )


def plan_of(question: Question, dtype: str, seen: Seen, prompts: Given | None) -> Plan:
    """For a model that is loaded already, in this precision."""
    options = validate(TaskOptions, question.task_options() | {"dtype": dtype})
    config = validate(Config, question.sections())
    spec = user_spec(question.name, options, prompts)
    return Plan(
        config, question.name, spec, options, has_seen_file=question.seen is not None, seen=seen
    )


def user_spec(name: str, options: TaskOptions, prompts: Given | None) -> TaskSpec:
    objective = "pd" if options.answers == "greater_than" else "ld"
    lacks_answers = False
    if options.find and prompts is not None and objective == "ld":
        lacks_answers = not read_prompt_file(prompts, options.columns).has_answers
    from_file = TaskSpec("", builder="", attribution_objective="kl" if lacks_answers else objective)
    spec = replace(TASKS[options.task] if options.task else from_file, title=name, suite="user")
    level = options.find.level if options.find else options.level
    return replace(spec, level=LEVELS[level]) if level else spec


def dump(part: Any) -> Any:
    """As plain data, with each field under its name."""
    if hasattr(part, "_asdict"):
        return {key: dump(value) for key, value in part._asdict().items()}
    return part
