"""Edge attribution patching with integrated gradients (Hanna et al., 2024)."""

from collections.abc import Mapping
from typing import Any

from numpy.random import Generator

from misrank.discovery.eap import attribution
from misrank.discovery.problem import Problem
from misrank.discovery.record import Record


def search(problem: Problem, settings: Mapping[str, Any], rng: Generator) -> Record:
    steps = settings["steps"]
    return attribution(problem, fractions=[k / steps for k in range(steps)])
