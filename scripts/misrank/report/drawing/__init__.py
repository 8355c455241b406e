"""Pictures of one circuit, and of the difference between two."""
