"""Circuit discovery: one module a method, each with a `search`."""
