"""`misrank recompute`: make an archive's tables and report again, from each prompt's scores."""

import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Container, Iterator
from graphlib import TopologicalSorter
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pandas as pd

from misrank.core.errors import MisrankError
from misrank.core.formats import NewerFileError
from misrank.core.wording import counted, some_of
from misrank.runtime.digest import code_of
from misrank.runtime.job import Job
from misrank.storage.archive import job_of, unpack
from misrank.storage.audit import printable
from misrank.storage.provenance import Ledger, Provenance, is_published

# Those that need no model. A record can't make any other code run.
STEPS = """find_pairs bootstrap_pairs write_tables write_verdicts write_curves write_found
write_examined write_case_tables write_restoration_tables write_circuits plot_bands plot_scatter
plot_methods plot_restoration plot_curves plot_nodes draw_circuits draw_graphs summarise
write_report compare_with_paper plot_replication requalify_pairs vary_greater_than
vary_sample_size""".split()  # noqa: SIM905
_TEXTS = (".csv", ".txt", ".html")


def recompute(source: Path, out: Path | None) -> int:
    if out and out.exists() and (out.is_file() or any(out.iterdir())):
        raise MisrankError(f"{out} is not an empty folder. Name a new one for `--out`.")
    with tempfile.TemporaryDirectory(prefix="misrank-") as temporary:
        manifest = unpack(source, folder := Path(temporary))
        names = [name for name in manifest.files if name.endswith(_TEXTS) and is_published(name)]
        before = {name: (folder / name).read_bytes() for name in names}
        records = dict(remake(folder))
        made = [name for name in names if name in records]
        differing = [n for n in made if not matches(n, before[n], (folder / n).read_bytes())]
        given = [name for name in names if name not in records and name.endswith(".csv")]
        if out:
            shutil.copytree(folder, out, dirs_exist_ok=True)
    if not made:
        raise MisrankError(f"{source} has no table that can be made again without a model.")
    if given:
        print(
            printable(
                f"Checked only by hash, since the archive lacks their inputs: {some_of(given, 3)}."
            )
        )
    if not differing:
        report = " and the report" if "report.html" in made else ""
        tables = counted(sum(name.endswith(".csv") for name in made), "table")
        print(f"Made {tables}{report} again from the scores. They match the archive's.")
        return 0
    print(*(f"{printable(name)} differs from the archive's." for name in differing), sep="\n")
    if any(
        record["code"] != code_of(f"misrank.steps.{record['rule']}").digest
        for record in records.values()
    ):
        print("The archive is from another version of misrank, which `misrank audit` names.")
    print(f"The new ones are in {out}." if out else "Add `--out DIR` to keep the new ones.")
    return 1


def remake(folder: Path, steps: Container[str] = STEPS) -> Iterator[tuple[str, Provenance]]:
    """In an unpacked archive, whose records stay as they are. Gives each file that is made."""
    ledger = Ledger(folder)
    jobs: dict[str, dict[str, Provenance]] = defaultdict(dict)
    for name in sorted(ledger.names()):
        if (record := ledger.record(name)) and record["rule"] in steps:
            jobs[job_of(record)][name] = record
    maker = {name: job for job, outputs in jobs.items() for name in outputs}
    try:
        # Each output of a job lists the same inputs.
        reads = {
            job: dict.fromkeys(s["path"] for record in outputs.values() for s in record["inputs"])
            for job, outputs in jobs.items()
        }
        after = {
            job: [maker[name] for name in paths if name in maker] for job, paths in reads.items()
        }
        for job in TopologicalSorter(after).static_order():
            sources = [folder / name for name in reads[job]]
            if not all(path.resolve().is_relative_to(folder.resolve()) for path in sources):
                raise ValueError(job)
            if all(map(Path.is_file, sources)):
                _run(folder, jobs[job])
                yield from jobs[job].items()
    except NewerFileError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise MisrankError(
            "This misrank can't follow the archive's records. Use the version that `misrank audit` "
            "names, or the audit alone."
        ) from error


def _run(folder: Path, records: dict[str, Provenance]) -> None:
    record = next(iter(records.values()))
    inputs = defaultdict[str, list[Path]](list)  # a record does not list a step's empty inputs
    for source in record["inputs"]:
        inputs[source["name"]].append(folder / source["path"])
    outputs = {made["output"]: folder / name for name, made in records.items()}
    for path in outputs.values():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
    run = import_module(f"misrank.steps.{record['rule']}").run
    settings = get_type_hints(run)["settings"](**record["settings"])
    job = Job(
        folder, record["wildcards"], inputs, outputs, threads=1, device="cpu", batch_size=None
    )
    run(job, settings)


def matches(name: str, old: bytes, new: bytes) -> bool:
    """But for the last digits of a sum, and a picture's pixels, which differ between machines."""
    if old == new or not name.endswith(".csv"):
        return len({re.sub(rb"base64,[\w+/=]*", b"", text) for text in (old, new)}) == 1
    first, second = (pd.read_csv(BytesIO(text)) for text in (old, new))
    if first.shape != second.shape or not first.dtypes.equals(second.dtypes):
        return False
    floats = first.select_dtypes("float").columns
    is_close = np.allclose(first[floats], second[floats], 1e-9, 1e-12, equal_nan=True)
    return is_close and first.drop(columns=floats).equals(second.drop(columns=floats))
