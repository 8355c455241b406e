"""What Python programs call. docs/library.md describes it."""
