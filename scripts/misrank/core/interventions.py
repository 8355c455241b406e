"""The interventions, in the order that every stored array follows. A new one goes last."""

from typing import Literal, get_args

Intervention = Literal["resample", "mean", "zero"]  # scoring/splits.py says what each replaces by
INTERVENTIONS: tuple[Intervention, ...] = get_args(Intervention)
