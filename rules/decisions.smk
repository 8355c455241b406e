JUDGED = study.where(lambda task: task.user or task.has_contest)


use rule step as score_further with:
    """Score what only decisions need: the other kind of donor, and fresh blocks of prompts."""
    input:
        model_files("architecture", "weights", "tokenizer"),
        prompts=TASK / "prompts.h5",
        seen=lambda w: study.discovery_prompts(w.task),
        circuits=lambda w: study.circuit_files(w.task),
        scores=TASK / "scores.h5",
    output:
        further=TASK / "further.h5",
    params:
        settings=lambda w: study.further_settings(w.task),
        given=lambda w: study.word_lists(w.task),


use rule step as write_verdicts with:
    """Decide between each task's circuits and methods, and say whether faithfulness agrees."""
    input:
        **study.task_files(JUDGED, "scores", "prompts")
        | study.task_files(study.going_further, "further")
        | study.control_files(JUDGED),
    output:
        **tables_of("write_verdicts"),
        accounts=RESULTS / "tasks/verdicts.json",
    params:
        settings=study.judging_settings(JUDGED),
