"""InterpBench (Gupta et al., 2024): small transformers whose mechanism is known."""
