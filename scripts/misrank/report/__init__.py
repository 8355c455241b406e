"""What a person sees: figures and the summary, all drawn from the CSV tables."""
