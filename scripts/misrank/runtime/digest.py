"""A digest of the code behind a step, since Snakemake does not notice edits to imported modules."""

import ast
import hashlib
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent.parent


@cache
def code_digest(*modules: str) -> str:
    """Covers these modules and all of ours that they import, but not comments, docs or layout."""
    lines = (f"{name} {_read(name)[0]}\n" for name in sorted(dependencies(*modules)))
    return hashlib.sha256("".join(lines).encode()).hexdigest()[:16]


def dependencies(*modules: str) -> set[str]:
    found, waiting = set(), list(modules)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += _read(name)[1]
    return found


def _path(module: str) -> Path:
    return PACKAGE.joinpath(*module.split(".")[1:]).with_suffix(".py")


@cache
def _read(module: str) -> tuple[str, list[str]]:
    """A module's own hash, and the modules of ours that it imports."""
    tree = ast.parse(_path(module).read_bytes())
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = node.body[ast.get_docstring(node) is not None :]
    ours = [name for name in imports if name.startswith("misrank.") and _path(name).is_file()]
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest(), ours
