"""The interventions, in the order that every stored array follows."""

INTERVENTIONS = ("resample", "mean", "zero")
