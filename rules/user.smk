# Users' own files are not inputs here, since Snakemake would read a { or < in their names as syntax.
# Their hashes are in the params instead, so only a change to their contents reruns anything.


rule read_prompts:
    """Read a user's prompt file, and deal it into splits."""
    input:
        unpack(lambda w: study.exported(w.task, "architecture", "tokenizer")),
    output:
        prompts=TASK / "prompts.h5",
    log:
        LOGS / "read_prompts/{task}.log",
    wildcard_constraints:
        task=FILE_TASKS,
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step("read_prompts", lambda w: study.reading_settings(w.task)),
    shell:
        RUN_STEP


rule sample_discovery_prompts:
    """Give each seed a sample of a user's discovery prompts."""
    input:
        unpack(lambda w: study.exported(w.task, "tokenizer")),
        prompts=TASK / "prompts.h5",
    output:
        prompts=TASK / "discovery/prompts/{block}.h5",
    log:
        LOGS / "sample_discovery_prompts/{task}/{block}.log",
    wildcard_constraints:
        task=FILE_TASKS,
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step(
            "sample_discovery_prompts",
            lambda w: {
                "seeds": study[w.task].discovery_blocks[w.block],
                "prompts": study[w.task].discovery.prompts,
            },
        ),
    shell:
        RUN_STEP


rule read_circuit:
    """Read one of a user's circuits, or the reference if there is one, with the anchors."""
    input:
        unpack(lambda w: study.exported(w.task, "architecture")),
    output:
        circuits=TASK / "circuits/{shard}.json",
    log:
        LOGS / "read_circuit/{task}/{shard}.log",
    wildcard_constraints:
        task=study.pattern(study.of_suite("user")),
        shard="reference|user/.+",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step("read_circuit", lambda w: study.circuit_settings(w.task, w.shard)),
    shell:
        RUN_STEP


rule write_verdicts:
    """Rank each user task's circuits, and say whether faithfulness agrees."""
    input:
        **study.task_files(study.of_suite("user"), "scores", "prompts"),
    output:
        ranking=table("ranking"),
        verdicts=table("verdicts"),
        texts=RESULTS / "tasks/verdicts.json",
    log:
        LOGS / "write_verdicts.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step("write_verdicts", lambda w: study.verdict_settings()),
    shell:
        RUN_STEP
