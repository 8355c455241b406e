"""How a step is run: its job, its device, its retries and its cost."""
