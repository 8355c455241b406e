"""From the runs of `examine` to its tables, and to an answer for each question."""
