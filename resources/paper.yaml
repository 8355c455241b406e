# The paper's sizes, laid over config.yaml: snakemake --cores 2 --configfile resources/paper.yaml

results: results-paper
tasks: [ioi, greater_than, docstring, acronym, case_113, case_97, case_2, case_82, case_111,
        case_45, case_58, case_93, case_103, case_25]

models:
  interpbench: published

prompts:
  validation: 100
  test: 100
  bank: 100

edits:
  seeds: [810, 811, 812, 813, 814, 815, 816, 817, 818, 819]

discovery:
  seeds: [810, 811, 812, 813, 814, 815, 816, 817, 818, 819]
  prompts: 100
  per_task: []

restoration:
  pools: [eap, eap_ig, acdc, edge_sp]

suites:
  human:
    restoration_cases: 50
    restoration_mix: {resample: 0.5, mean: 0.25, zero: 0.25}
    restoration_shards: 4
  interpbench:
    seeds_per_shard: 10
    restoration_cases: 50
    restoration_mix: {resample: 0.5, mean: 0.25, zero: 0.25}
