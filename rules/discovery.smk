rule freeze_discovery_prompts:
    """Draw the prompts of a block of discovery seeds."""
    input:
        unpack(lambda w: study.exported(w.task, "architecture", "tokenizer")),
        prompts=TASK / "prompts.h5",
    output:
        prompts=TASK / "discovery/prompts/{block}.h5",
    log:
        LOGS / "freeze_discovery_prompts/{task}/{block}.log",
    wildcard_constraints:
        task=TEMPLATE_TASKS,
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step(
            "freeze_discovery_prompts",
            lambda w: {
                **study.template_settings(w.task),
                "seeds": study[w.task].discovery_blocks[w.block],
                "prompts": study[w.task].discovery.prompts,
                "donor_draws": 1,
                **cfg.prompts.model_dump(include={"seed", "donors"}),
            },
        ),
    shell:
        RUN_STEP


rule search_circuits:
    """Run a discovery method, and keep all its scores or deletions."""
    input:
        unpack(model_files),
        prompts=TASK / "discovery/prompts/{block}.h5",
    output:
        searches=TASK / "discovery/{method}/{block}.h5",
    log:
        LOGS / "search_circuits/{task}/{method}/{block}.log",
    priority: LONG
    conda:
        ENV
    threads: cfg.compute.threads
    resources:
        **needs(estimates.search),
    params:
        launch=launch,
        step=step("search_circuits", lambda w: study.search_settings(w.task, w.method)),
    shell:
        RUN_STEP


rule extract_circuits:
    """Take a circuit of the wanted size from each search."""
    input:
        searches=TASK / "discovery/{method}/{block}.h5",
        reference=TASK / "circuits/reference.json",
    output:
        circuits=TASK / "circuits/{method}/{block}.json",
    log:
        LOGS / "extract_circuits/{task}/{method}/{block}.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step("extract_circuits", lambda w: {"size": study[w.task].discovery.size}),
    shell:
        RUN_STEP


rule draw_random_circuits:
    """Draw random circuits of the same size, for the methods to beat."""
    input:
        reference=TASK / "circuits/reference.json",
    output:
        circuits=TASK / "circuits/random/{block}.json",
    log:
        LOGS / "draw_random_circuits/{task}/{block}.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step(
            "draw_random_circuits",
            lambda w: {
                "size": study[w.task].discovery.size,
                "seeds": study[w.task].discovery_blocks[w.block],
            },
        ),
    shell:
        RUN_STEP


# A rule for each task, since its outputs depend on its methods and seeds.
for key in DISCOVERING:

    rule:
        name:
            f"write_circuits_{key.replace('-', '_')}"
        input:
            **study.exported(key, "architecture"),
            circuits=study.circuit_files(key, study[key].discovery.methods),
        output:
            **study.found_circuits(key),
        log:
            LOGS / f"write_circuits/{key}.log",
        localrule: True
        conda:
            ENV
        threads: 1
        resources:
            **needs(),
        params:
            launch=launch,
            step=step("write_circuits"),
        shell:
            RUN_STEP
