"""Random changes to a project. After each, a run must give what a fresh folder gives."""

import io
import os
import random
import shutil
from contextlib import redirect_stdout

from project import Project, circuit, prompts, rewrite, write_model

SETTINGS = {
    "tasks": [["mine"], ["found"], ["mine", "found"], ["found", "mine"]],
    "prompts": [{"seed": 0}, {"seed": 1}, {"donor_draws": 2}],
    "discovery": [{"seeds": [1]}, {"seeds": [1, 2]}, {"seeds": [2], "prompts": 5}],
    "analysis": [{"metrics": ["agreement"]}, {"metrics": ["kl"], "large_deficit_pp": 1}],
    "bootstrap": [{"seed": 0}, {"seed": 1}, {"confidence": 0.8}],
    "restoration": [{"pools": []}, {"pools": ["user", "eap"], "levels": [0.5], "attempts": 1}],
    "models": [{"fold_value_biases": False}, {"fold_value_biases": True}],
}
FLAGS = {
    "--dtype": [["float32"], ["float64"]],
    "--answers": [["auto"], ["as_typed"]],
    "--seen": [[""], ["seen.csv"]],
    "--reference": [[""], ["circuits/c.txt"]],
    "--circuits": [[f"circuits/{name}.txt" for name in names] for names in ("ab", "abc", "ca")],
}


class Sequence:
    def __init__(self, seed, folder):
        self.rng, self.folder, self.flags = random.Random(seed), folder, {}
        self.command = ["compare", "run", "snakemake"][seed % 3]
        self.out = "verdict" if self.command == "compare" else "results"
        self.project, self.history = Project(folder / "start").create(), []

    def run(self, project):
        if self.command == "compare":
            return project.compare(*(x for flag, own in self.flags.items() for x in (flag, *own)))
        return project.misrank("run") if self.command == "run" else project.snakemake()

    def check(self, *changes):
        """Makes these changes, by default one or two at random, and runs."""
        for change in changes or self.rng.choices(CHANGES, k=self.rng.choice([1, 2])):
            self.history.append(change.__name__)
            change(self, self.project.folder, self.project.folder / self.out)
        self.history.append("RUN")
        output = self.run(self.project)
        fresh = self.project.fresh(self.folder / "fresh")
        self.run(fresh)
        ours, theirs = self.project.results(self.out), fresh.results(self.out)
        wrong = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
        assert not wrong, (wrong, self.history, output)
        assert theirs["summary.txt"].decode() in output, self.history
        with redirect_stdout(io.StringIO()):
            assert self.project.audit(f"{self.out}/report.html") == 0, self.history
        assert "Nothing to be done" in self.run(self.project), self.history
        shutil.rmtree(fresh.folder)

    def some_file(self, folder):
        """A result or a record, but no cache that a run leaves deleted."""
        skipped = {"models", "activations", "mean_bank.h5", "logs", "config.yaml", "settings.yaml"}
        files = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        files = [p for p in files if not skipped & set(p.parts) and p.parts[0][0] != "."]
        return folder / self.rng.choice(files)


def a_setting(self, home, out):
    choices = FLAGS if self.command == "compare" else SETTINGS
    now = self.flags if self.command == "compare" else self.project.config
    key = self.rng.choice(list(choices))
    value = self.rng.choice([own for own in choices[key] if own != now.get(key, choices[key][0])])
    self.history.append(f"{key}={value}")
    if self.command == "compare":
        self.flags[key] = value
    else:
        self.project.configure(**{key: value})


def a_circuit(self, home, out):
    rewrite(home / f"circuits/{self.rng.choice('ab')}.txt", circuit(self.rng.randrange(3, 999)))


def the_prompts(self, home, out):
    rewrite(home / "prompts.csv", prompts(self.rng.randrange(1, 999)))


def the_weights(self, home, out):
    write_model(self.folder / "other", self.rng.randrange(2, 999))
    weights = (self.folder / "other/weights.safetensors").read_bytes()
    rewrite(home / "best/weights.safetensors", weights)


def the_link(self, home, out):
    self.project.repoint({"first": "second", "second": "first"}[os.readlink(home / "best")])  # noqa: PTH115


def lost_metadata(self, home, out):
    for folder in (home, out):
        shutil.rmtree(folder / ".snakemake", ignore_errors=True)


def lost_records(self, home, out):
    shutil.rmtree(out / "provenance", ignore_errors=True)


def a_lost_file(self, home, out):
    self.some_file(out).unlink()


def a_damaged_file(self, home, out):
    path = self.some_file(out)
    rewrite(path, path.read_bytes()[:-9])


def a_moved_folder(self, home, out):
    self.project = Project(home.rename(self.folder / f"moved {len(self.history)}"))


def other_dates(self, home, out):
    for path in sorted(home.rglob("*")):
        os.utime(path, (0, self.rng.randrange(10**9, 4 * 10**9)))


CHANGES = [*[a_setting] * 4, a_circuit, the_prompts, the_weights, the_link, lost_metadata]
CHANGES += [lost_records, a_lost_file, a_damaged_file, a_moved_folder, other_dates]


def check_sequence(seed, folder, length):
    sequence = Sequence(seed, folder)
    sequence.run(sequence.project)
    for _ in range(length):
        sequence.check()
    return sequence
