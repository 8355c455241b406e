# snakemake --profile profiles/slurm; docs/cluster.md says how to name an account or a partition.
executor: slurm
jobs: 100
local-cores: 2  # for the jobs that take seconds, which stay on the login node
retries: 2  # each doubles the memory and the time
latency-wait: 60  # for a network file system to show a new file

# The caches take seconds too, but need the model. Up to a dozen go in one job, and take turns.
groups:
  cache_mean_bank: caches
  cache_activations: caches
  cache_redrawn: caches
  validate_closure: caches
group-components:
  caches: 12
set-resources:
  cache_mean_bank: {turn: 1}
  cache_activations: {turn: 1}
  cache_redrawn: {turn: 1}
  validate_closure: {turn: 1}
resources:
  turn: 1
set-resource-scopes:
  turn: local
