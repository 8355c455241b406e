use rule heavy_step as choose_spaces with:
    """Ask the intact model whether answers that were typed without a leading space need one."""
    input:
        model_files("architecture", "weights", "tokenizer"),
    output:
        spaces=TASK / "spaces.json",
    log:
        LOGS / "choose_spaces/{task}.log",
    threads: THREADS
    resources:
        **needs("choose_spaces", estimates.spaces),
    params:
        **job(
            "choose_spaces",
            settings=lambda w: study.spelling_settings(w.task),
            given=lambda w: {"prompts": study[w.task].user.prompts},
        ),


use rule step as read_prompts with:
    """Read a user's prompt file, and deal it into splits."""
    input:
        model_files("architecture", "tokenizer"),
        spaces=TASK / "spaces.json",
    output:
        prompts=TASK / "prompts.h5",
    log:
        LOGS / "read_prompts/{task}.log",
    wildcard_constraints:
        task=FILE_TASKS,
    params:
        **job(
            "read_prompts",
            settings=lambda w: {"reading": dump(study[w.task].reading)},
            given=lambda w: study[w.task].user.model_dump(include={"prompts", "seen"}),
        ),


use rule step as list_rows with:
    """List every row of those files, with what became of it."""
    input:
        **{
            f"{task}_{kind}": path
            for task in FROM_FILES
            for kind, path in study.exported(task, "architecture", "tokenizer").items()
        }
        | {f"{task}_spaces": study.path(f"tasks/{task}/spaces.json") for task in FROM_FILES},
    output:
        **tables_of("list_rows"),
    log:
        LOGS / "list_rows.log",
    params:
        **job(
            "list_rows",
            settings={
                "tasks": [[key, study[key].labels, curves.main_reading(key)] for key in FROM_FILES]
            },
            given={
                f"{task}_{kind}": getattr(study[task].user, kind)
                for task in FROM_FILES
                for kind in ("prompts", "seen")
            },
        ),


use rule step as sample_discovery_prompts with:
    """Give each seed a sample of a user's discovery prompts."""
    input:
        model_files("tokenizer"),
        prompts=TASK / "prompts.h5",
    output:
        prompts=TASK / "discovery/prompts/{block}.h5",
    log:
        LOGS / "sample_discovery_prompts/{task}/{block}.log",
    wildcard_constraints:
        task=FILE_TASKS,
    params:
        **job(
            "sample_discovery_prompts",
            settings=lambda w: study.seed_settings(w.task, w.block),
        ),


use rule step as read_circuit with:
    """Read one of a user's circuits, or the reference if there is one, with the anchors."""
    input:
        model_files("architecture"),
    output:
        circuits=TASK / "circuits/{shard}.json",
    log:
        LOGS / "read_circuit/{task}/{shard}.log",
    wildcard_constraints:
        task=study.pattern(key for key, task in study.plans.items() if task.user),
        shard="reference|user/.+",
    params:
        **job(
            "read_circuit",
            settings=lambda w: study.circuit_settings(w.task, w.shard),
            given=lambda w: {"circuit_file": study.circuit_file(w.task, w.shard)},
        ),
