"""Tasks: what their prompts look like, and how they are dealt into splits."""
