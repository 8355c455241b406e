"""What the Snakefile and the rules call. No step imports it."""
