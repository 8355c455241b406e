EXAMINED_RUNS = TASK / "examined"
OF_A_CIRCUIT = {"prompts": TASK / "prompts.h5", "circuits": TASK / "circuits/user/{name}.json"}

if examiner:

    use rule heavy_step as measure_circuit with:
        """Score a circuit, its complement, and random circuits of its size."""
        input:
            model_files("architecture", "weights", "tokenizer"),
            **OF_A_CIRCUIT,
        output:
            result=EXAMINED_RUNS / "behaviour/{name}.h5",
        log:
            LOGS / "measure_circuit/{task}/{name}.log",
        threads: THREADS
        resources:
            **needs("measure_circuit", estimates.examining),
        params:
            **job(
                "measure_circuit",
                settings=examiner.run_settings(),
            ),

    use rule heavy_step as leave_out_parts with:
        """Run it without each node, and without the edges that a gradient picks."""
        input:
            model_files(),
            **OF_A_CIRCUIT,
        output:
            result=EXAMINED_RUNS / "left_out/{name}.h5",
        log:
            LOGS / "leave_out_parts/{task}/{name}.log",
        priority: LONG_NEXT
        threads: THREADS
        resources:
            **needs("leave_out_parts", estimates.examining),
        params:
            **job(
                "leave_out_parts",
                settings=examiner.run_settings(run_all=examiner.options.run_all),
            ),

    use rule heavy_step as trim_circuit with:
        """Take out what it can spare on the validation prompts, and test what is left."""
        input:
            model_files(),
            **OF_A_CIRCUIT,
            left_out=EXAMINED_RUNS / "left_out/{name}.h5",
        output:
            result=EXAMINED_RUNS / "trimming/{name}.h5",
        log:
            LOGS / "trim_circuit/{task}/{name}.log",
        priority: LONG_NEXT
        threads: THREADS
        resources:
            **needs("trim_circuit", estimates.examining),
        params:
            **job(
                "trim_circuit",
                settings=examiner.run_settings(margin=cfg.decisions.margin),
            ),

    use rule heavy_step as knock_out_nodes with:
        """Find the nodes whose loss parts it most from the model, and what it then lacks."""
        input:
            model_files(),
            **OF_A_CIRCUIT,
        output:
            result=EXAMINED_RUNS / "worst_knock_out/{name}.h5",
        log:
            LOGS / "knock_out_nodes/{task}/{name}.log",
        priority: LONG_NEXT
        threads: THREADS
        resources:
            **needs("knock_out_nodes", estimates.examining),
        params:
            **job(
                "knock_out_nodes",
                settings=examiner.run_settings(),
            ),

    use rule heavy_step as confirm_knock_outs with:
        """If the worst set may pass, run all the others on the test prompts too."""
        input:
            model_files(),
            **OF_A_CIRCUIT,
            knock_outs=EXAMINED_RUNS / "worst_knock_out/{name}.h5",
        output:
            result=EXAMINED_RUNS / "knock_outs/{name}.h5",
        log:
            LOGS / "confirm_knock_outs/{task}/{name}.log",
        threads: THREADS
        resources:
            **needs("confirm_knock_outs", estimates.examining),
        params:
            **job(
                "confirm_knock_outs",
                settings=examiner.run_settings(**dump(study[examiner.task].criteria)),
            ),

    use rule heavy_step as trace_nodes with:
        """See where each of its nodes matters in the model, and where each head attends."""
        input:
            model_files("architecture", "weights", "tokenizer"),
            **OF_A_CIRCUIT,
        output:
            result=EXAMINED_RUNS / "traces/{name}.h5",
        log:
            LOGS / "trace_nodes/{task}/{name}.log",
        threads: THREADS
        resources:
            **needs("trace_nodes", estimates.examining),
        params:
            **job(
                "trace_nodes",
                settings=examiner.run_settings(
                    run_all=examiner.options.run_all, from_file=study[examiner.task].from_file
                ),
            ),

    use rule heavy_step as measure_core with:
        """Score what all the circuits have in common."""
        input:
            model_files(),
            prompts=TASK / "prompts.h5",
            circuits=examiner.circuits,
        output:
            result=EXAMINED_RUNS / "core.h5",
        log:
            LOGS / "measure_core/{task}.log",
        threads: THREADS
        resources:
            **needs("measure_core", estimates.examining),
        params:
            **job(
                "measure_core",
                settings=examiner.run_settings(),
            ),

    use rule heavy_step as measure_elsewhere with:
        """Read a further prompt file, and score the circuits on it."""
        input:
            model_files("architecture", "weights", "tokenizer"),
            prompts=TASK / "prompts.h5",
            circuits=examiner.circuits,
        output:
            result=EXAMINED_RUNS / "elsewhere/{name}.h5",
        log:
            LOGS / "measure_elsewhere/{task}/{name}.log",
        threads: THREADS
        resources:
            **needs("measure_elsewhere", estimates.examining),
        params:
            **job(
                "measure_elsewhere",
                settings=examiner.run_settings(reading=dump(study[examiner.task].also_reading)),
                given=lambda w: examiner.elsewhere_files(w.name),
            ),

    use rule step as write_examined with:
        """Answer each question, and write the trimmed circuits."""
        input:
            **examiner.inputs(),
        output:
            **tables_of("write_examined") | examiner.outputs(),
        log:
            LOGS / "write_examined.log",
        params:
            **job(
                "write_examined",
                settings=examiner.settings(),
            ),

    use rule step as plot_nodes with:
        """Draw a circuit's nodes by layer, and by the position at which they matter."""
        input:
            **{name: TABLES / f"{name}.csv" for name in ("parts", "positions", "attention")},
        output:
            **drawn("figures/nodes/{task}/{name}", "plot_nodes", "Nodes", circuit="{name}"),
        log:
            LOGS / "plot_nodes/{task}/{name}.log",
        params:
            **job(
                "plot_nodes",
                settings=lambda w: {
                    "name": examiner.names[w.name],
                    "title": study.heading(w.task),
                },
            ),
