"""Edge attribution patching with integrated gradients (Hanna et al., 2024)."""

from numpy.random import Generator

from misrank.discovery.eap import attribution
from misrank.discovery.problem import Problem
from misrank.discovery.record import Record


def search(problem: Problem, rng: Generator, steps: int) -> Record:
    return attribution(problem, fractions=[k / steps for k in range(steps)])
