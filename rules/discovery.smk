use rule step as freeze_discovery_prompts with:
    """Draw the prompts of a block of discovery seeds."""
    input:
        model_files("architecture", "tokenizer"),
        prompts=TASK / "prompts.h5",
    output:
        prompts=TASK / "discovery/prompts/{block}.h5",
    wildcard_constraints:
        task=TEMPLATE_TASKS,
    params:
        settings=lambda w: study.template_settings(w.task) | study.seed_settings(w.task, w.block),
        given=lambda w: study.word_lists(w.task),


use rule step as search_circuits with:
    """Run a discovery method, and keep all its scores or deletions."""
    input:
        model_files(),
        prompts=TASK / "discovery/prompts/{block}.h5",
    output:
        searches=TASK / "discovery/{method}/{block}.h5",
    params:
        settings=lambda w: study.search_settings(w.task, w.method),


use rule step as extract_circuits with:
    """Take a circuit of the wanted size from each search."""
    input:
        searches=TASK / "discovery/{method}/{block}.h5",
        reference=TASK / "circuits/reference.json",
    output:
        circuits=TASK / "circuits/{method}/{block}.json",
    params:
        settings=lambda w: {"size": study[w.task].discovery.size},


use rule step as draw_random_circuits with:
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


# A rule for each task, since its outputs depend on its methods and seeds.
for key in DISCOVERING:

    use rule step as write_circuits with:
        name:
            f"write_circuits_{key.replace('-', '_')}"
        input:
            **study.exported(key, "architecture"),
            **study.search_files(key),
            circuits=study.circuit_files(key, study[key].discovery.methods) * study[key].compares,
        output:
            **study.found_circuits(key),
        params:
            step="write_circuits",
            settings={"level": study[key].spec.level, "methods": study[key].discovery.methods},
