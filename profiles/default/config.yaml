# Snakemake reads this profile by itself.
# A cluster's job that was killed is never resumed. Its records say whether it must run again.
rerun-incomplete: true
# misrank locks the results folder itself, in a way that needs no --unlock after a crash.
nolock: true
# The default starts a solver for every job, and our jobs are too much alike to gain from it.
scheduler: greedy
