"""Metrics, pairs, the bootstrap and the tables. NumPy and pandas only."""
