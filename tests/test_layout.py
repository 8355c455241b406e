"""Each part imports only from those above it, and a new thing touches two files."""

import ast
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from misrank.runtime.digest import PACKAGE
from misrank.scoring.splits import CachedSplit
from project import Project
from workspace import ROOT, pending_jobs

ORDER = "core fields models engine tasks inputs scoring discovery restoration examination analysis"
ORDER += " storage report paper plan runtime steps workflow library cli __init__"


def imports():
    """Each module's path within the package, with each module that it imports."""
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield path.relative_to(PACKAGE).with_suffix(""), (start + alias.name).split(".")


def test_each_part_imports_only_from_those_above_it():
    rank = ORDER.split().index
    ours = [(path, name) for path, name in imports() if name[0] == "misrank"]
    assert len(ours) > 500
    assert [(path, name) for path, name in ours if rank(name[1]) > rank(path.parts[0])] == []


def test_the_large_libraries_have_their_places():
    def users(library):
        return {str(path) for path, name in imports() if name[0] == library}

    assert users("snakemake") == {"workflow/snakemake_internals"}
    assert users("transformer_lens") == {"models/lens"}
    core = {name[0] for path, name in imports() if path.parts[0] == "core"}
    assert core - sys.stdlib_module_names == {"misrank", "numpy"}
    rules = "".join(path.read_text() for path in [ROOT / "Snakefile", *ROOT.glob("rules/*.smk")])
    assert set(re.findall(r"(?<![\w./])workflow\.(\w+)", rules)) == {"snakefile"}


def test_scoring_and_discovery_need_no_workflow():
    modules = "scoring.splits scoring.readouts scoring.metrics discovery.acdc discovery.edge_sp"
    code = "".join(f"import misrank.{module};" for module in modules.split())
    found = subprocess.check_output([sys.executable, "-c", f"{code}import sys;print(*sys.modules)"])
    assert not {b"snakemake", b"transformer_lens", b"pydantic", b"h5py"} & set(found.split())


def test_an_unknown_intervention_is_an_error():
    with pytest.raises(AssertionError, match="zeros"):
        CachedSplit._replacements(None, "zeros", slice(1), 1)


def test_a_new_intervention_table_and_method_each_take_their_code_and_one_line(tmp_path):
    package = shutil.copytree(ROOT / "scripts", tmp_path / "scripts") / "misrank"

    def edit(name, old, new):
        text = (package / name).read_text()
        assert text.count(old) == 1
        (package / name).write_text(text.replace(old, new))

    edit("scoring/splits.py", 'case "zero":', 'case "zero" | "nought":')
    edit("core/interventions.py", '"zero"]', '"zero", "nought"]')

    code = "def sizes(result):\n    yield result.labels | {'circuits': len(result.entries)}\n\n\n"
    edit("analysis/circuit_tables.py", "def overlap(", f"{code}def overlap(")
    line = '"sizes": TableSpec("How many.", lambda found: found.each(circuit_tables.sizes)),'
    edit("analysis/tables.py", '"Discovery": {', f'"Discovery": {{{line}')

    (package / "discovery/half.py").write_text(
        "from misrank.discovery.eap import attribution\n"
        "def search(problem, rng): return attribution(problem, fractions=[0.5])"
    )
    line = '"half": Method("Half", "misrank.discovery.half:search"),'
    edit("discovery/registry.py", "METHODS = {", f"METHODS = {{{line}")

    project = Project(tmp_path / "home").create()
    tasks = project.config["user_tasks"]
    tasks["found"] |= {"methods": ["half"], "reference": "circuits/c.txt"}
    project.configure(tasks=["found"], user_tasks=tasks, edits={"seeds": [1], "bands": [0.5]})
    output = project.snakemake(PYTHONPATH=str(package.parent))
    assert re.search(r"resample +mean +zero +nought", output)
    scores = pd.read_csv(project.folder / "results/tables/scores.csv").set_index("intervention")
    assert list(scores.loc["nought", "score"]) == list(scores.loc["zero", "score"])
    page = (project.folder / "results/report.html").read_text()
    assert "Table: How many." in page and "<td>Half</td>" in page


def test_the_catalogues_snakefile_runs_the_same_study(tmp_path):
    project = Project(tmp_path).create()
    arguments = "--dry-run", "--snakefile", ROOT / "workflow/Snakefile"
    jobs = pending_jobs(project.misrank(*arguments, module="snakemake"))
    assert jobs == project.pending() | {"study": 1}
