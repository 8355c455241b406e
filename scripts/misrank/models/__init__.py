"""A model's architecture and weights, and where they come from."""
