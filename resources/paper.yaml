# The paper's sizes, laid over config.yaml: snakemake --cores 2 --configfile resources/paper.yaml

results: results-paper

prompts:
  validation: 100
  test: 100
  bank: 100

edits:
  seeds: [810, 811, 812, 813, 814, 815, 816, 817, 818, 819]
