"""A digest of the code behind a step, since Snakemake does not notice edits to imported modules."""

import ast
import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

PACKAGE = Path(__file__).parent.parent
_DATA_SUFFIXES = ".csv", ".html", ".css", ".js"
_DOCUMENTED = ast.Module, ast.ClassDef, ast.FunctionDef


class Code(NamedTuple):
    digest: str  # without comments, docs or layout
    files: dict[str, str]  # each one's checksum, by which a job sees that it runs this very code


@cache
def code_of(*modules: str) -> Code:
    """Covers these modules, all of ours that they import, and data files of the same names."""
    by_name: dict[str, _Module] = {}
    waiting = list(modules)
    while waiting:
        if (name := waiting.pop()) not in by_name:
            by_name[name] = _read(name)
            waiting += by_name[name].imports
    lines = "".join(f"{name} {by_name[name].meaning}\n" for name in sorted(by_name))
    files = {file: value for module in by_name.values() for file, value in module.files.items()}
    return Code(checksum(lines.encode()), files)


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class _Module(NamedTuple):
    meaning: str
    files: dict[str, str]
    imports: list[str]


def _path(module: str) -> Path:
    return PACKAGE.joinpath(*module.split(".")[1:]).with_suffix(".py")


@cache
def _read(module: str) -> _Module:
    paths = [_path(module).with_suffix(suffix) for suffix in (".py", *_DATA_SUFFIXES)]
    files = {str(path.relative_to(PACKAGE)): path.read_bytes() for path in paths if path.is_file()}
    source, *data = files.values()
    imports: list[str] = []
    meaning = _spelt(ast.parse(source), imports)
    return _Module(
        checksum(b"".join([meaning.encode(), *data])),
        {name: checksum(contents) for name, contents in files.items()},
        [name for name in imports if name.startswith("misrank.") and _path(name).is_file()],
    )


def _spelt(node: object, imports: list[str]) -> str:
    """The tree without its docstrings. Every run does this, and `ast.unparse` is too slow."""
    if isinstance(node, list):
        return f"[{','.join([_spelt(item, imports) for item in node])}]"
    if not isinstance(node, ast.AST):
        return repr(node)
    if isinstance(node, ast.Import):
        imports += [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        imports += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    elif isinstance(node, _DOCUMENTED) and ast.get_docstring(node, clean=False) is not None:
        node.body = node.body[1:]
    parts = [_spelt(getattr(node, field), imports) for field in node._fields]
    return f"{type(node).__name__}({','.join(parts)})"
