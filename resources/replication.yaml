# The part of the paper's study that docs/replication.md reports, laid over paper.yaml.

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
    restoration_cases: 0
