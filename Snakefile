from snakemake.utils import min_version

from misrank.core.errors import check_platform

check_platform()
min_version("9.27")


CHECKOUT = Path(workflow.snakefile).parent


# The working directory's config if it has one, and otherwise the default study.
configfile: "config.yaml" if Path("config.yaml").exists() else CHECKOUT / "config.yaml"


report: "resources/captions/study.rst"


include: "rules/common.smk"


onstart:
    stop_on_sigterm()


# Every other rule is one of these two, with files and settings of its own. This one takes seconds,
# so on a cluster it stays on the login node.
rule step:
    log:
        LOGS / "step.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **needs("step"),
    shell:
        COMMAND


rule heavy_step:
    log:
        LOGS / "heavy_step.log",
    conda:
        ENVIRONMENT
    shell:
        COMMAND


include: "rules/models.smk"
include: "rules/prompts.smk"
include: "rules/activations.smk"
include: "rules/circuits.smk"
include: "rules/interpbench.smk"
include: "rules/user.smk"
include: "rules/discovery.smk"
include: "rules/scoring.smk"
include: "rules/analysis.smk"
include: "rules/decisions.smk"
include: "rules/curves.smk"
include: "rules/find.smk"
include: "rules/examine.smk"
include: "rules/drawings.smk"
include: "rules/restoration.smk"
include: "rules/report.smk"
include: "rules/replication.smk"
include: "rules/sample_size.smk"


rule all:
    default_target: True
    input:
        rules.write_report.output,
        [list(study.discovered_circuits(task).values()) for task in DISCOVERING],


rule tables:
    input:
        ALL_TABLES,


rule replicate:
    input:
        rules.plot_replication.output,
        rules.requalify_pairs.output,
        rules.vary_greater_than.output if "greater_than" in study.tasks else [],
