from snakemake.utils import min_version

min_version("9.27")


configfile: Path(workflow.basedir) / "config.yaml"


report: "resources/captions/study.rst"


include: "rules/common.smk"
include: "rules/models.smk"
include: "rules/prompts.smk"
include: "rules/activations.smk"
include: "rules/circuits.smk"
include: "rules/interpbench.smk"
include: "rules/discovery.smk"
include: "rules/scoring.smk"
include: "rules/analysis.smk"
include: "rules/restoration.smk"
include: "rules/report.smk"


rule all:
    default_target: True
    input:
        rules.write_tables.output,
        rules.write_case_tables.output,
        rules.write_restoration_tables.output,
        expand(rules.plot_bands.output, metric=study.metrics),
        expand(rules.plot_methods.output, metric=study.metrics if study.discovers else []),
        expand(rules.plot_scatter.output, task=study.tasks),
        rules.plot_restoration.output if study.restored_suites else [],
        rules.summarise.output,


rule tables:
    input:
        rules.write_tables.output,
        rules.write_case_tables.output,
        rules.write_restoration_tables.output,


onstart:
    begin()


onsuccess:
    show_findings()
