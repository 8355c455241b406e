rule import_case:
    """Import a published InterpBench model, and the list of its native nodes."""
    input:
        source=lambda w: study.folder_files(cfg.models.folders.get("interpbench"), w.case),
    output:
        architecture=RESULTS / "models/case_{case}/architecture.json",
        weights=RESULTS / "models/case_{case}/weights.safetensors",
        case=RESULTS / "models/case_{case}/case.json",
    log:
        LOGS / "import_case/{case}.log",
    priority: FETCH
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step("import_case", lambda w: {"folder": cfg.models.folders.get("interpbench")}),
    shell:
        RUN_STEP


rule train_stand_in:
    """Train a stand-in for an InterpBench case."""
    output:
        architecture=RESULTS / "models/stand-in_{case}/architecture.json",
        weights=RESULTS / "models/stand-in_{case}/weights.safetensors",
        case=RESULTS / "models/stand-in_{case}/case.json",
    log:
        LOGS / "train_stand_in/{case}.log",
    conda:
        ENV
    threads: 1
    resources:
        **needs(estimates.training),
    params:
        launch=launch,
        step=step("train_stand_in", lambda w: {"seed": cfg.models.stand_in_seed}),
    shell:
        RUN_STEP


rule close_nodes:
    """Turn a case's native nodes into their outgoing-edge closure."""
    input:
        unpack(lambda w: study.exported(w.task, "architecture", "case")),
    output:
        closure=TASK / "closure/unvalidated.json",
    log:
        LOGS / "close_nodes/{task}.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step("close_nodes"),
    shell:
        RUN_STEP


rule validate_closure:
    """Check a closure against a node-level run, and make it the reference."""
    input:
        unpack(lambda w: study.exported(w.task, "architecture", "weights", "case")),
        prompts=TASK / "prompts.h5",
        closure=TASK / "closure/unvalidated.json",
    output:
        circuits=TASK / "circuits/reference.json",
        validation=TASK / "closure/validation.json",
    log:
        LOGS / "validate_closure/{task}.log",
    wildcard_constraints:
        task=study.pattern(CASES),
    conda:
        ENV
    threads: 1
    resources:
        **needs(estimates.cache),
    params:
        launch=launch,
        step=step("validate_closure", lambda w: study.model_settings(w.task) | {"dtype": "float64"}),
    shell:
        RUN_STEP


rule write_case_tables:
    """Tabulate the closures and the stand-ins."""
    input:
        cases=[study.exported(task, "case")["case"] for task in CASES],
        validations=expand(TASK / "closure/validation.json", task=CASES),
    output:
        closures=table("closures"),
        stand_ins=table("stand_ins"),
    log:
        LOGS / "write_case_tables.log",
    localrule: True
    conda:
        ENV
    threads: 1
    resources:
        **needs(),
    params:
        launch=launch,
        step=step("write_case_tables", lambda w: {"tasks": [study[task].labels for task in CASES]}),
    shell:
        RUN_STEP
