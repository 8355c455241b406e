"""What the `misrank` commands do. All of them lead to the one Snakefile."""

import os
import shutil
from argparse import Namespace
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

import yaml

from misrank.core.errors import MisrankError
from misrank.storage.atomic import atomic
from misrank.storage.circuit_files import is_shipped
from misrank.storage.home import workflow_folder
from misrank.storage.locks import lock_for_run
from misrank.storage.provenance import Ledger
from misrank.workflow.config import DRAWN_PROMPTS, first_sample
from misrank.workflow.folder import check_folder
from misrank.workflow.preflight import preflight
from misrank.workflow.run import IN_COMPARE, show_findings
from misrank.workflow.study import Study

_MARK = "# Written by `misrank compare`, which will overwrite it. `misrank run` here repeats it.\n"
_SAYS_WHERE = ("-c", "--cores", "-j", "--jobs", "--profile", "-e", "--executor")


def init(folder: Path) -> int:
    config = folder / "config.yaml"
    if config.exists():
        raise MisrankError(f"{config} exists already. Edit it, or name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(workflow_folder() / "config.yaml", config)
    if not (preset := folder / "paper.yaml").exists():
        shutil.copyfile(workflow_folder() / "resources/paper.yaml", preset)
    if not (profile := folder / "profiles/slurm").exists():
        shutil.copytree(workflow_folder() / "profiles/slurm", profile)
    print(
        f"Wrote {config}. Edit it, then type `misrank run` there.\n"
        "Beside it are paper.yaml, with the paper's sizes, and profiles/slurm, for a cluster."
    )
    return 0


def run(arguments: Sequence[str]) -> int:
    def has(*flags: str) -> bool:
        return any(argument.startswith(flags) for argument in arguments)

    if not (Path("config.yaml").is_file() or has("--configfile")):
        raise MisrankError(
            "There is no config.yaml in this folder. Write one with `misrank init .`"
        )
    more = [] if has(*_SAYS_WHERE) else ["--cores", "all"]
    if not has("-n", "--dry", "-q", "--quiet"):
        more += ["--quiet", "rules", "host"]
    end = arguments.index("--") if "--" in arguments else len(arguments)  # targets follow
    return _snakemake([*arguments[:end], *more, *arguments[end:]])


def compare(arguments: Namespace) -> int:
    out, config = arguments.out, arguments.out / "config.yaml"
    if bool(arguments.prompts) == bool(arguments.task):
        raise MisrankError("Give either `--prompts FILE`, or `--task NAME` for a built-in task.")
    if set(str(out.absolute())) & set("{}"):
        raise MisrankError(
            f"Snakemake can't work in {out.absolute()}: choose a path without braces."
        )
    if out.exists() and not out.is_dir():
        raise MisrankError(f"{out} is a file. Name a folder for `--out`.")
    is_ours = config.is_file() and config.read_bytes().startswith(_MARK.encode())
    taken = [n for n in ("config.yaml", "tables", "report.html", "models") if (out / n).exists()]
    if taken and not is_ours:
        raise MisrankError(
            f"{out / taken[0]} is not from `misrank compare`. Name another folder for `--out`."
        )
    # A refusal must leave the folder as it is.
    check_folder(Ledger(out))
    preflight(Study(_config(arguments, Path.cwd()), str(workflow_folder())), out)
    with lock_for_run(out):  # from before the config is written until the verdict is shown
        with atomic(config) as temporary:
            values = yaml.safe_dump(_config(arguments, out.resolve()), sort_keys=False)
            temporary.write_text(_MARK + values, encoding="utf-8")
        with chdir(out):
            options = ["--cores", arguments.cores, "--quiet", "rules", "host"]
            status = _snakemake(options, in_compare=True)
        if status == 0:
            show_findings(out)
    return status


def _config(arguments: Namespace, working: Path) -> dict[str, object]:
    def seen(path: str | None) -> str | None:
        """From the working folder. A relative path stays so, and can move with the results."""
        if not path:
            return None
        normal = os.path.normpath(path)  # links keep their names
        return normal if Path(path).is_absolute() else os.path.relpath(normal, working)

    circuits = {os.path.abspath(path): seen(path) for path in arguments.circuits}  # noqa: PTH100
    task = {
        "model": seen(arguments.model) if Path(arguments.model).is_dir() else arguments.model,
        "circuits": list(circuits.values()),
        **{key: seen(getattr(arguments, key)) for key in ("prompts", "reference", "seen")},
        **{key: getattr(arguments, key) for key in ("size", "signed", "answers", "dtype")},
        "edits": False,
    }
    config: dict[str, object] = {
        "results": ".",
        "tasks": ["compare"],
        "user_tasks": {"compare": task},
    }
    if is_shipped(arguments.reference):
        task["reference"] = arguments.reference
    if arguments.task or arguments.max_prompts is not None:
        most = DRAWN_PROMPTS if arguments.max_prompts is None else arguments.max_prompts
        task |= {"task": arguments.task, "max_prompts": most}
        config["prompts"] = first_sample(most)
    if arguments.margin is not None:
        config["decisions"] = {"margin": arguments.margin}
    return config


def _snakemake(arguments: Sequence[str], in_compare: bool = False) -> int:
    from misrank.workflow.snakemake_internals import run_snakemake  # slow to import

    IN_COMPARE.set(in_compare)
    return run_snakemake(["--snakefile", str(workflow_folder() / "Snakefile"), *arguments])
