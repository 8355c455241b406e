"""Running circuits. Knows no task, file or config."""
