# The jobs here follow from the config alone, and not from the cohort: a job that gets no case writes
# an empty record. So no checkpoint is needed, and a dry run shows the whole study.


rule find_cases:
    """List a task's misrankings that qualify for restoration."""
    input:
        prompts=TASK / "prompts.h5",
        shards=lambda w: study.shard_files(w.task, study.pools(w.task)),
        circuits=lambda w: study.circuit_files(w.task, study.pools(w.task)),
    output:
        cases=TASK / "restoration/qualifying.json",
    log:
        LOGS / "find_cases/{task}.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step(
            "find_cases",
            lambda w: {
                "min_deficit_pp": cfg.restoration.min_deficit_pp,
                **study[w.task].tolerance,
            },
        ),
    shell:
        RUN_STEP


rule select_cohort:
    """Draw a suite's cohort, and freeze it."""
    input:
        cases=lambda w: expand(
            TASK / "restoration/qualifying.json", task=study.restored_tasks(w.suite)
        ),
    output:
        cohort=RESULTS / "cohorts/{suite}.json",
    log:
        LOGS / "select_cohort/{suite}.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step("select_cohort", lambda w: study.cohort_settings(w.suite)),
    shell:
        RUN_STEP


rule restore_cases:
    """Search a share of a task's cases, under the real restoration and both controls."""
    input:
        unpack(model_files),
        **CACHES,
        circuits=lambda w: study.circuit_files(w.task, study.pools(w.task)),
        cohort=lambda w: RESULTS / f"cohorts/{study[w.task].spec.suite}.json",
    output:
        searches=TASK / "restoration/searches/{part}.json",
    log:
        LOGS / "restore_cases/{task}/{part}.log",
    priority: LONG
    conda:
        ENV
    threads: cfg.compute.threads
    resources:
        **needs(estimates.restoration),
    params:
        launch=launch,
        step=step(
            "restore_cases",
            lambda w: {
                "parts": study[w.task].suite.restoration_shards,
                **cfg.restoration.model_dump(include={"seed", "levels", "attempts", "groups"}),
                **study[w.task].tolerance,
                **study.model_settings(w.task),
            },
        ),
    shell:
        RUN_STEP


rule write_restoration_tables:
    """Tabulate the cohort, the attempts, and the rates beside their controls."""
    input:
        cohorts=expand(RESULTS / "cohorts/{suite}.json", suite=study.restored_suites),
        searches=study.restoration_files(),
    output:
        restoration=table("restoration"),
        restoration_attempts=table("restoration_attempts"),
        restoration_summary=table("restoration_summary"),
        restoration_cohort=table("restoration_cohort"),
    log:
        LOGS / "write_restoration_tables.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step(
            "write_restoration_tables",
            lambda w: {
                "labels": {task: study[task].labels for task in study.tasks},
                "levels": cfg.restoration.levels,
                "confidence": cfg.bootstrap.confidence,
            },
        ),
    shell:
        RUN_STEP
