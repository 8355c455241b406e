"""What a circuit is, and the words that every other part shares. It needs only NumPy."""
