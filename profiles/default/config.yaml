# Snakemake reads this profile by itself.
# Outputs are written atomically, so a job that was killed can always simply run again.
rerun-incomplete: true
