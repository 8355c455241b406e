rule freeze_discovery_prompts:
    """Draw the prompts of a block of discovery seeds."""
    input:
        model_files("architecture", "tokenizer"),
        prompts=TASK / "prompts.h5",
    output:
        prompts=TASK / "discovery/prompts/{block}.h5",
    wildcard_constraints:
        task=TEMPLATE_TASKS,
    params:
        settings=lambda w: {
            "builder": study[w.task].spec.builder,
            "seeds": study[w.task].discovery_blocks[w.block],
            "prompts": study[w.task].discovery.prompts,
            "donor_draws": 1,
            **cfg.prompts.model_dump(include={"seed", "donors"}),
        },
        given=lambda w: study.word_lists(w.task),
    shell:
        RUN


rule search_circuits:
    """Run a discovery method, and keep all its scores or deletions."""
    input:
        model_files(),
        prompts=TASK / "discovery/prompts/{block}.h5",
    output:
        searches=TASK / "discovery/{method}/{block}.h5",
    params:
        settings=lambda w: study.search_settings(w.task, w.method),
    shell:
        RUN


rule extract_circuits:
    """Take a circuit of the wanted size from each search."""
    input:
        searches=TASK / "discovery/{method}/{block}.h5",
        reference=TASK / "circuits/reference.json",
    output:
        circuits=TASK / "circuits/{method}/{block}.json",
    params:
        settings=lambda w: {"size": study[w.task].discovery.size},
    shell:
        RUN


rule draw_random_circuits:
    """Draw random circuits of the same size, for the methods to beat."""
    input:
        reference=TASK / "circuits/reference.json",
    output:
        circuits=TASK / "circuits/random/{block}.json",
    params:
        settings=lambda w: {
            "size": study[w.task].discovery.size,
            "seeds": study[w.task].discovery_blocks[w.block],
        },
    shell:
        RUN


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
        params:
            step="write_circuits",
        shell:
            RUN
