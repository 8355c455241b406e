# The part of the paper's study that a CPU can run in a few hours, laid over paper.yaml.

results: results-replication
tasks: [ioi, greater_than, acronym, case_113, case_97, case_2, case_82, case_111, case_45, case_58,
        case_93, case_103, case_25]

models:
  interpbench: stand-in

discovery:
  per_task:
    - tasks: [ioi, greater_than, acronym]
      methods: [eap]

suites:
  human:
    restoration_cases: 20
    # A resample case has three donors, and costs the most. The paper's mix is 0.5, 0.25, 0.25.
    restoration_mix: {resample: 0.2, mean: 0.4, zero: 0.4}
    restoration_shards: 7
