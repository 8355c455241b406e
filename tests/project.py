"""A user's folder, with a model so small that the whole workflow takes seconds."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import yaml
from tokenizers import Tokenizer, models, pre_tokenizers

from misrank import cli
from misrank.models.architecture import Architecture
from misrank.models.random import random_model
from workspace import ROOT, pending_jobs, warm_python

WORDS = [f"w{index}" for index in range(10, 30)]
SHAPE = Architecture(2, 2, 8, 4, 16, d_vocab=21, d_vocab_out=21, n_ctx=8, bos_token_id=20)
INPUTS = ["config.yaml", "best", "first", "second", "circuits", "prompts.csv", "seen.csv"]


def write_model(folder, seed):
    folder.mkdir(exist_ok=True)
    random_model(SHAPE, seed).write(folder / "architecture.json", folder / "weights.safetensors")
    tokenizer = Tokenizer(models.WordLevel({w: i for i, w in enumerate([*WORDS, "<s>"])}, "<s>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))


def prompts(seed):
    """Of one size in bytes, whatever the seed."""
    rng = np.random.default_rng(seed)
    rows = (rng.choice(WORDS, 6, replace=False) for _ in range(50))
    lines = (f"{' '.join(words[:4])},{words[4]},{words[5]}\n" for words in rows)
    return "prompt,answer,wrong_answer\n" + "".join(lines)


def circuit(seed):
    """Likewise."""
    edges = SHAPE.graph.edge_names(SHAPE.graph.is_edge)
    return "".join(f"{edge:20}\n" for edge in np.random.default_rng(seed).choice(edges, 24, False))


def rewrite(path, contents):
    """In place, and with the dates that it had."""
    stat = path.stat()
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


class Project:
    """`best` is a link to the first of two models."""

    def __init__(self, folder):
        self.folder = folder

    def create(self):
        (self.folder / "circuits").mkdir(parents=True)
        for seed, name in enumerate(["first", "second"]):
            write_model(self.folder / name, seed)
        (self.folder / "best").symlink_to("first")
        (self.folder / "prompts.csv").write_text(prompts(0))
        (self.folder / "seen.csv").write_text("".join(prompts(0).splitlines(True)[:4]))
        for seed, name in enumerate("abc"):
            (self.folder / f"circuits/{name}.txt").write_text(circuit(seed))
        task = {"model": "best", "prompts": "prompts.csv"}
        return self.configure(
            tasks=["mine"],
            user_tasks={
                "mine": task | {"circuits": ["circuits/a.txt", "circuits/b.txt"]},
                "found": task | {"methods": ["eap"], "size": 24, "discovery_share": 0.2},
            },
            discovery={"seeds": [1]},
            analysis={"metrics": ["agreement"]},
            restoration={"pools": []},
            suites={"human": {"bootstrap_draws": 50}},
        )

    @property
    def config(self):
        path = self.folder / "config.yaml"
        return yaml.safe_load(path.read_text()) if path.exists() else {}

    def configure(self, **sections):
        values = self.config | sections
        (self.folder / "config.yaml").write_text(yaml.safe_dump(values))
        return self

    def copy(self, folder):
        return Project(shutil.copytree(self.folder, folder, symlinks=True))

    def fresh(self, folder):
        """With the inputs alone."""
        other = self.copy(folder)
        for path in other.folder.iterdir():
            if path.name not in INPUTS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        return other

    def repoint(self, name):
        (self.folder / "best").unlink()
        (self.folder / "best").symlink_to(name)

    def start(self, *arguments, module="misrank.cli", cold=False, **environment):
        """A cold run is slower, but its jobs are its own children."""
        return subprocess.Popen(
            [sys.executable if cold else warm_python(), "-m", module, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def misrank(self, *arguments, status=0, **options):
        run = self.start(*arguments, **options)
        output = run.communicate()[0]
        assert run.returncode == status and "Traceback" not in output, output
        return output

    def snakemake(self, *arguments, **options):
        arguments = [*arguments, "--cores", "2", "--snakefile", ROOT / "Snakefile"]
        return self.misrank(*arguments, module="snakemake", **options)

    def compare(self, *more, **options):
        return self.misrank(*comparing(*more), **options)

    def pending(self, *targets):
        return pending_jobs(self.snakemake(*targets, "--dry-run"))

    def audit(self, path):
        return cli.main(["audit", str(self.folder / path)])

    def results(self, name="results"):
        """All that people read, but for what holds a time: the report, and a search's seconds."""
        folder, found = self.folder / name, {}
        for pattern in ("summary.txt", "report.html", "tables/*", "figures/**/*", "circuits/*/*"):
            for path in filter(os.path.isfile, folder.glob(pattern)):
                contents = b"" if path.name == "report.html" else path.read_bytes()
                if path.name == "discovery_runs.csv":
                    contents = pd.read_csv(path).drop(columns="seconds", errors="ignore").to_csv()
                found[str(path.relative_to(folder))] = contents
        assert "tables/scores.csv" in found
        return found


def comparing(*more):
    """The arguments of `misrank compare`. Later ones win."""
    files = "--model best --prompts prompts.csv --circuits circuits/a.txt circuits/b.txt"
    return ["compare", *files.split(), "--out", "verdict", *more]
