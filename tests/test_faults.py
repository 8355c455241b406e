"""Kills, full disks and damaged files: each gets a clear message, and never a wrong table."""

import errno
import fcntl
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch

import killing
from misrank import MisrankError
from misrank.models.model import Model
from misrank.storage.locks import lock_for_run
from workspace import tiny_workspace

SHARD = "tasks/acronym/logits/reference.h5"


def test_a_run_that_was_killed_twice_gives_the_same_tables(study, copy):
    (copy.results / "tasks/case_25/logits/random/810-815.h5").unlink()
    (copy.results / "tasks/case_25/scores.h5").unlink()
    targets = [f"{copy.settings['results']}/tasks/case_25/scores.h5", "write_tables"]

    # First while a job is writing. No second run may start beside it.
    run = killing.start(copy, *targets)
    killing.wait_for_a_job(copy, run)
    killing.signal_all(run, signal.SIGSTOP)
    try:
        refusal = copy.snakemake(*targets, succeeds=False)
        assert "Another run is at work in" in refusal and "Traceback" not in refusal
    finally:
        assert killing.kill(copy, run)

    run = killing.start(copy, *targets)
    while run.poll() is None and not (copy.results / "tasks/case_25/scores.h5").exists():
        time.sleep(0.005)
    assert killing.kill(copy, run)

    copy.snakemake(*targets)
    assert copy.largest_gap(study) == 0
    assert not list(copy.results.rglob(".partial-*"))


def test_the_jobs_of_a_killed_run_keep_the_folder_until_they_end(tmp_path):
    code = "from misrank.storage.locks import *\nwith lock_for_job(Path()): input('on')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, **pipes) as job:
        assert job.stdout.read(2) == b"on"
        message = "Jobs of a run that was killed are still at work"
        with pytest.raises(MisrankError, match=message), lock_for_run(tmp_path):
            pass
        job.kill()
    with lock_for_run(tmp_path):
        assert [path.name for path in tmp_path.iterdir()] == [".run.lock"]


def test_a_file_system_without_locks_gets_a_warning(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.warns(UserWarning, match="Start no second run there"), lock_for_run(tmp_path):
        pass


@pytest.mark.parametrize("room", [0, 100, 3000, 20_000, 150_000])
def test_a_shard_that_runs_out_of_room_stops_with_the_cause_wherever_that_happens(tmp_path, room):
    """Left to itself, HDF5 crashes on some of these."""
    program = f"""
import pathlib, resource, numpy
from misrank.storage.logits import create_shard
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
try:
    with create_shard(pathlib.Path("shard.h5"), ["a", "b"]) as shard:
        for index in range(200):
            run = {{"kl": numpy.ones((10, 9))}}
            shard.write(f"test/{{index // 2}}", (2, 1, 10), (index % 2, 0, slice(0, 10)), run)
        print("worked on to the end")
except OSError as error:
    print(error.strerror)
"""
    done = subprocess.run([sys.executable, "-Bc", program], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"File too large\n", b"")


@pytest.mark.parametrize("name", ["tasks/acronym/scores.h5", "tables/misranked_pairs.csv"])
def test_a_write_that_finds_no_room_says_so_and_leaves_no_file(study, copy, name):
    """A limit on file size stands in for a full disk, which `make faults` has."""
    limit = (study.results / name).stat().st_size // 2
    (copy.results / name).unlink()
    target = f"{copy.settings['results']}/{name}"
    output = copy.snakemake(target, "--dry-run", "--printshellcmds")
    (command,) = (
        line.removeprefix("Shell command: ")
        for line in output.splitlines()
        if "-m misrank.runtime" in line
    )
    words = shlex.split(command)  # ... python -m ... <<< JOB
    done = subprocess.run(
        [sys.executable, *words[words.index("-m") : -2]],
        input=words[-1],
        cwd=copy.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert done.returncode == 3 and done.stderr.count("\n") == 1, done.stderr
    assert "File too large, in" in done.stderr and "Make room there" in done.stderr
    assert not (copy.results / name).exists() and not list(copy.results.rglob(".partial-*"))


def test_a_truncated_cache_is_named_and_made_again(study, copy):
    shard = copy.results / SHARD
    shard.write_bytes(shard.read_bytes()[:5000])
    output = copy.snakemake("write_tables")
    assert "reference.h5 was cut short or changed after it was written, so it is made" in output
    assert shard.read_bytes() == (study.results / SHARD).read_bytes()
    assert copy.largest_gap(study) == 0


def test_logits_that_are_not_finite_are_refused(tiny_export, tmp_path):
    folder = shutil.copytree(tiny_export, tmp_path / "model")
    files = [tiny_export / name for name in ("architecture.json", "weights.safetensors")]
    model = Model.read(*files)
    weights = {name: weight.clone() for name, weight in model.weights.items()}
    weights["unembed.bias"][40_000] = torch.inf  # of a token that is no option
    Model(model.architecture, weights).write(*(folder / path.name for path in files))
    workspace = tiny_workspace(tmp_path, folder)
    output = workspace.snakemake(f"{workspace.settings['results']}/{SHARD}", succeeds=False)
    assert "Error: The intact model has logits that are not finite" in output
    assert not (workspace.results / SHARD).exists()
