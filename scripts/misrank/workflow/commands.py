"""What the `misrank` commands do. All of them lead to the one Snakefile."""

import os
import shutil
import subprocess
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import yaml

from misrank.core.errors import MisrankError
from misrank.storage.atomic import atomic
from misrank.storage.locks import lock_for_run
from misrank.workflow.home import workflow_folder
from misrank.workflow.preflight import preflight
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
    if not Path("config.yaml").is_file() and not any(
        a.startswith("--configfile") for a in arguments
    ):
        raise MisrankError(
            "There is no config.yaml in this folder. Write one with `misrank init .`"
        )
    more = [] if any(a.startswith(_SAYS_WHERE) for a in arguments) else ["--cores", "all"]
    if not any(a.startswith(("-n", "--dry", "-q", "--quiet")) for a in arguments):
        more += ["--quiet", "rules", "host"]
    end = arguments.index("--") if "--" in arguments else len(arguments)  # targets follow
    return _snakemake([*arguments[:end], *more, *arguments[end:]], Path.cwd())


def compare(arguments: Namespace) -> int:
    def absolute(path: str | None) -> str | None:
        return os.path.abspath(path) if path else None  # noqa: PTH100 (links keep their names)

    task = {
        "model": absolute(arguments.model) if Path(arguments.model).is_dir() else arguments.model,
        "circuits": list(dict.fromkeys(map(absolute, arguments.circuits))),
        **{key: absolute(getattr(arguments, key)) for key in ("prompts", "reference", "seen")},
        **{key: getattr(arguments, key) for key in ("size", "signed", "answers", "dtype")},
        "edits": False,
    }
    out, config = arguments.out, arguments.out / "config.yaml"
    values = {"results": ".", "tasks": ["compare"], "user_tasks": {"compare": task}}
    if set(str(out.absolute())) & set("{}"):
        raise MisrankError(
            f"Snakemake can't work in {out.absolute()}: choose a path without braces."
        )
    if out.exists() and not out.is_dir():
        raise MisrankError(f"{out} is a file. Name a folder for `--out`.")
    is_ours = config.is_file() and config.read_bytes().startswith(_MARK.encode())
    taken = [
        name for name in ("config.yaml", "tables", "report.html", "models") if (out / name).exists()
    ]
    if taken and not is_ours:
        raise MisrankError(
            f"{out / taken[0]} is not from `misrank compare`. Name another folder for `--out`."
        )
    preflight(
        Study(values, str(workflow_folder())), out
    )  # a refusal must leave the folder as it is
    os.close(lock_for_run(out))
    with atomic(config) as temporary:
        temporary.write_text(_MARK + yaml.safe_dump(values, sort_keys=False), encoding="utf-8")
    status = _snakemake(
        ["--cores", arguments.cores, "--quiet", "rules", "host"], out, MISRANK_COMPARE="1"
    )
    if status == 0:
        print(f"\n{(out / 'summary.txt').read_text(encoding='utf-8')}")
        print(f"The report is {out / 'report.html'}, and the tables are in {out / 'tables'}.")
    return status


def _snakemake(arguments: Sequence[str], folder: Path, **environment: str) -> int:
    command = [
        sys.executable,
        "-m",
        "snakemake",
        "--snakefile",
        str(workflow_folder() / "Snakefile"),
    ]
    command += arguments
    return subprocess.run(command, cwd=folder, env=os.environ | environment).returncode
