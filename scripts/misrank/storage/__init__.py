"""The files that the workflow reads and writes."""
