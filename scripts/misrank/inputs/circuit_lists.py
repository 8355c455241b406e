"""The forms in which a file can list edges or nodes. Whatever has none of them is refused."""

import ast
import csv
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any

from misrank.core.errors import MisrankError
from misrank.core.graph import respelt
from misrank.core.levels import NODE
from misrank.core.wording import joined, quoted
from misrank.inputs.listing import ARROW, HeadTable, Item, Listing, number
from misrank.inputs.text import content_lines, parse_json

KeyedRow = tuple[str, Mapping[str, Any]]  # where it is, and its values by key

# The keys of a record, or the columns of a table.
_KEYS = {
    "source": "from source src sender parent upstream",
    "receiver": "to target dest dst destination receiver child downstream",
    "layer": "layer layers layer_idx layer_index layer_id",
    "head": "head head_idx head_index head_id",
    "name": "edge name node component",
    "score": "score weight importance effect attribution",
    "kept": "in_graph in_circuit keep kept included include selected present mask",
}
_FIELD_OF = {key: field for field, keys in _KEYS.items() for key in keys.split()}
_LETTERS = {"q": "q", "k": "k", "v": "v", "query": "q", "key": "k", "value": "v"}

# What the words in a key tell of the list under it.
LEFT_OUT = re.compile(
    r"exclu|remov|prun|ablat|drop|ignor|reject|discard|delet|omit|unused|unimport|irrelev|"
    r"complement|outside|knock|\b(not|non|out|off|rest)\b"
)
_A_WHOLE_CIRCUIT = re.compile(
    r"circuit|graph|seed|thresh|\b(with|without|tau|run|top|size|task|model|method|version|"
    r"step|epoch|"
    r"eap|acdc|ioi|docstring|acronym|random|baseline|control|reference|kept|keep|included)\b"
    r"|^(heads|edges|nodes)$"
)
_A_CLASS = re.compile(
    r"mover|inhib|induc|duplic|prev.* (tok|head)|backup|"
    r"negativ|token|letter|copy|suppress|success|position|"
    r"fuzzy|detect|reader|writer|gather|boost|attend|class|role|group|\b(s2|early|middle|late)\b"
)
_FINER = re.compile(r"\b(pos|position|positions|seq|neuron|neurons)\b")
_KIND_OF_NODE = re.compile(r"(attn |attention )?heads|(?P<mlps>mlps?( layers)?)")
_BARE_HEAD = re.compile(r"a\d+\.h\d+")


def words_of(key: object) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z]{2})(?=\d)", " ", str(key).lower()).strip()


def from_text(path: Path, text: str) -> Listing | HeadTable:
    lines = content_lines(text)
    whole = re.sub(r"^\w+\s*=\s*", "", "\n".join(line for _, line in lines))
    if whole.startswith(("[", "(", "{")):
        # In JSON, a # may be part of a string.
        for attempt in (text, whole):
            if (value := _literal(path, attempt)) is not None:
                return from_value(path, value)
        if whole[0] == "{" or whole.count("[") != whole.count("]"):
            parse_json(str(path), whole)
    rows = [(f", line {at}", _table_cells(line)) for at, line in lines]
    # A title, or Excel's `sep=;`, may stand above a header.
    is_header = (len(c) > 1 and _names_components(list(map(_key, c))) for _, c in rows[:4])
    start = next((place for place, is_one in enumerate(is_header) if is_one), 0)
    if not any(re.search(r"\d[.,]h?\d|->", line) for _, line in lines[:start]):
        rows = rows[start:]
    header = [_key(cell) for cell in rows[0][1]] if rows else []
    if _names_components(header) and not re.fullmatch(r"(l\D*)?\d+", header[-1]):  # else by layers
        for where, cells in rows[1:]:
            if any(cells[len(header) :]):
                raise MisrankError(f"{path}{where}: it has more cells than the header. Correct it.")
        named = [key or f"unnamed {place}" for place, key in enumerate(header)]
        _check_distinct(path, named)
        records = [
            (w, dict(zip(named, cells, strict=False))) for w, cells in rows[1:] if any(cells)
        ]
        return _from_records(path, records)
    if _is_grid([cells for _, cells in rows]):
        return HeadTable(path, rows)
    return _from_lines(path, [(f", line {at}", line) for at, line in lines])


def from_value(path: Path, value: Any) -> Listing | HeadTable:
    """From what JSON, Python or torch has parsed."""
    if isinstance(value, dict):
        return _from_mapping(path, value)
    if not _is_list(value):
        raise _not_a_name(path, value)
    items = [value] if _is_head_pair(value) else list(value)
    places = [f", item {place}" for place in range(1, len(items) + 1)]
    if items and all(isinstance(item, dict) for item in items):
        records = [{_key(key): cell for key, cell in item.items()} for item in items]
        return _from_records(path, list(zip(places, records, strict=True)))
    is_matrix = all(_is_list(row) and row and all(map(_is_number, row)) for row in items)
    if items and is_matrix and not all(map(_is_head_pair, items)):
        rows = [list(map(str, row)) for row in items]
        return HeadTable(path, [(f", row {at}", row) for at, row in enumerate(rows, 1)])
    return _listing(path, [_item(path, *both) for both in zip(places, items, strict=True)], items)


def _literal(path: Path, text: str) -> Any:
    """As JSON, JSON Lines or Python, or else None."""

    def keeping_every_key(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        _check_distinct(path, [key for key, _ in pairs])
        return dict(pairs)

    as_list = "[" + re.sub(r"\}\s*\n\s*\{", "},{", text) + "]"
    for attempt in (text, as_list) if text.lstrip().startswith("{") else (text,):
        with suppress(json.JSONDecodeError, RecursionError):
            return json.loads(attempt, object_pairs_hook=keeping_every_key)
    errors = SyntaxError, TypeError, ValueError, MemoryError, RecursionError
    with suppress(*errors), warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(text)
    return None


def _check_distinct(path: Path, keys: Iterable[str]) -> None:
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise MisrankError(f"{path} has the key {quoted(repeated[0])} twice. Keep one.")


# Lines of text


def _table_cells(line: str) -> list[str]:
    delimiter = next((mark for mark in "\t;," if mark in line), None)
    if delimiter is None:
        return line.split()
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        cells = [line]
    return [cell.strip() for cell in cells]


def _is_grid(rows: Sequence[list[str]]) -> bool:
    """Rows of numbers, other than pairs of a layer and a head."""
    if len(rows) < 2 or all(len(row) == 2 and "".join(row).isdecimal() for row in rows[1:]):
        return False
    body = [row for row in rows[1:] if any(row[1:])]
    cells = [cell for row in body for cell in row[1:]]
    are_named = any(ARROW.search(row[0]) or re.search(r"\d.*[hH]\d", row[0]) for row in body)
    are_pairs = all(len(list(filter(None, row))) <= 2 for row in rows) and "." not in "".join(cells)
    mostly_numbers = 2 * sum(number(cell) is not None for cell in cells) > len(cells)
    return mostly_numbers and not are_named and not are_pairs


def _from_lines(path: Path, lines: Sequence[tuple[str, str]]) -> Listing:
    rows = []
    for where, line in lines:
        line = re.sub(r"^\W*(\d+)\s+(\d+)\W*$", r"\1,\2", line)
        line = re.sub(r"(?i)(h\d+|>|m\d+|logits)\s+(-?[\d.]+(e-?\d+)?)$", r"\1,\2", line)  # a score
        cells = [cell.strip("\"'()[] ") for cell in re.split("[,;\t]", line)]
        cells = [cell + "]" if re.search(r"\[\d+$", cell) else cell for cell in cells]  # a hook's
        rows.append((where, list(filter(None, cells))))
    are_pairs = len(rows) > 1 and all(len(cells) == 2 for _, cells in rows)
    items, given = [], list[Any]()
    for where, cells in rows:
        are_heads = all(_BARE_HEAD.fullmatch(respelt(cell)) for cell in cells)
        is_one = len(cells) == 2 and not ARROW.search(cells[1]) and (are_pairs or not are_heads)
        for value in [cells] if is_one else cells:
            if is_one and number(cells[0]) is None and (score := number(cells[1])) is not None:
                value = [cells[0], score]
            items.append(_item(path, where, value))
            given.append(value)
    return _listing(path, items, given)


# Items of a list


def _item(path: Path, where: str, value: Any) -> Item:
    if isinstance(value, str):
        return Item(where, re.sub(r"^\((\d+), ?(\d+)\)$", r"\1.\2", value))  # a printed pair
    if _is_head_pair(value):
        return Item(where, "{}.{}".format(*value))
    if isinstance(value, list | tuple) and value:
        names, score = (value[:-1], float(value[-1])) if _is_number(value[-1]) else (value, None)
        if len(names) == 1 and score is not None and not _is_number(names[0]):
            name = _item(path, where, names[0]).name
            is_flag = isinstance(value[-1], bool)
            return Item(where, name, kept=value[-1]) if is_flag else Item(where, name, score)
        is_edge = len(names) == 2 and not isinstance(value[-1], bool)
        if is_edge and all(isinstance(name, str) and not ARROW.search(name) for name in names):
            if any(name.isdecimal() for name in names):  # half of a layer and a head
                raise _not_a_name(path, ", ".join(names), where)
            return Item(where, "->".join(names), score)
    raise _not_a_name(path, value, where)


def _listing(path: Path, items: list[Item], given: Sequence[Any]) -> Listing:
    """Refuse the lists that something else would look just like."""
    names = [item.name for item in items]
    if len(set(names)) < len(names) and set(names) <= {"0.0", "1.0"}:
        raise MisrankError(
            f"{path} is a row of 0.0 and 1.0. Give a row for each layer, or list the heads by name."
        )
    ends = [[respelt(end) for end in name.split("->")] for name in names]
    are_pairs = all(not isinstance(value, str) for value in given)
    if ends and are_pairs and all(len(e) == 2 and all(map(_BARE_HEAD.fullmatch, e)) for e in ends):
        raise MisrankError(
            f"{path}{items[0].where}: {quoted(ends[0][1])} is not a receiver, so these pairs could "
            f"be heads or edges. List one head a line, or write an edge as {names[0]}."
        )
    return Listing(path, items)


def _not_a_name(path: Path, value: object, where: str = "") -> MisrankError:
    return MisrankError(
        f"{path}{where}: {quoted(value)} in it is no head or edge. Give one list, with a head as "
        "(9, 10) or '9.10', an MLP as 'm0', and an edge as 'm0->logits'."
    )


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | set)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not abs(value) > 1e300


def _is_head_pair(value: Any) -> bool:
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    return is_pair and all(str(part).isdecimal() for part in value)


# Keys


def _from_mapping(path: Path, mapping: Mapping[Any, Any]) -> Listing | HeadTable:
    keys, values = list(mapping), list(mapping.values())
    header = [_key(key) for key in keys]
    if "layers" in header:  # beside a list of as many heads
        header = ["head" if key == "heads" else key for key in header]
    are_columns = all(isinstance(v, dict) and all(map(_is_number, v.values())) for v in values)
    if values and are_columns and all(re.fullmatch(r"\D*\d+", key) for key in header):
        rows = [[str(label), *(str(v.get(label)) for v in values)] for label in values[0]]
        return HeadTable(path, [("", ["", *header]), *((f", row {r[0]}", r) for r in rows)])
    if len(keys) > 1 and _names_components(header):
        columns = [list(v.values()) if isinstance(v, dict) else v for v in values]  # pandas' forms
        if not any(map(_is_list, columns)):
            return from_value(path, [mapping])
        if all(map(_is_list, columns)) and len(set(map(len, columns))) == 1:
            records = zip(*columns, strict=True)
            return from_value(path, [dict(zip(header, row, strict=True)) for row in records])
    if values and all(map(_is_number, values)) and all(re.search(r"\d|>", str(k)) for k in keys):
        return Listing(path, [_item(path, "", pair) for pair in mapping.items()])
    layers = [re.fullmatch(r"(?i)(?:l|layer)?[ _]?(\d+)", str(key)) for key in keys]
    if keys and all(layers) and all(map(_are_distinct_numbers, values)):
        heads = zip(filter(None, layers), values, strict=True)
        return Listing(path, [Item("", f"{layer[1]}.{h}") for layer, all_ in heads for h in all_])

    shown = joined([quoted(key, 30) for key in keys], 4)
    if left_out := [key for key in keys if LEFT_OUT.search(words_of(key))]:
        raise MisrankError(
            f"{path} has the key {quoted(left_out[0])}, which seems to list what is not in the "
            "circuit. Save the circuit's own list alone."
        )
    kinds = {key: _KIND_OF_NODE.fullmatch(words_of(key)) for key in keys}
    mlps = [key for key, kind in kinds.items() if kind and kind["mlps"] and _is_list(mapping[key])]
    if mlps and all(kind or _A_CLASS.search(words_of(key)) for key, kind in kinds.items()):
        named = {key: _members(value, key in mlps) for key, value in mapping.items()}
        return replace(_from_classes(path, named), stated_level=NODE)
    if len(keys) == 1 and words_of(keys[0]) == "classes" and isinstance(values[0], dict):
        return _from_classes(path, values[0])
    if len(keys) == 1 and (_is_list(values[0]) or isinstance(values[0], dict)):
        return from_value(path, values[0])
    if other := [key for key in keys if not _is_list(mapping[key])]:
        raise MisrankError(
            f"{path} is not an EAP-IG graph, and its key {quoted(other[0])} holds no list of heads "
            "or edges. Remove that key, or save the circuit's list alone."
        )
    words = [words_of(key) for key in keys]
    several = MisrankError(
        f"{path} has lists under {shown}, which could be several circuits or classes of one. Save "
        'each circuit in a file of its own, or put the classes under {"classes": {...}}.'
    )
    if keys and (any(map(_A_WHOLE_CIRCUIT.search, words)) or not any(map(_A_CLASS.search, words))):
        raise several
    members = [set(map(str, value)) for value in values if value]
    if any(a <= b for a, b in permutations(members, 2)):
        raise several
    return _from_classes(path, mapping)


def _members(given: Any, are_mlps: bool) -> Any:
    """MLPs may be given by their layers, and heads by layer."""
    if are_mlps:
        return [f"m{one}" if str(one).isdecimal() else one for one in given]
    if isinstance(given, dict) and all(map(_are_distinct_numbers, given.values())):
        return [f"{layer}.{head}" for layer, heads in given.items() for head in heads]
    return given


def _from_classes(path: Path, classes: Mapping[Any, Any]) -> Listing:
    items = []
    for key, members in classes.items():
        where = f", under {quoted(key, 30)}"
        if not _is_list(members):
            raise _not_a_name(path, members, where)
        # Two numbers in a list may as well be two layers or two MLPs.
        is_one = isinstance(members, tuple) and _is_head_pair(members)
        given = [members] if is_one else list(members)
        items += _listing(path, [_item(path, where, value) for value in given], given).items
    return Listing(path, items)


def _are_distinct_numbers(heads: Any) -> bool:
    are_numbers = _is_list(heads) and all(str(head).isdecimal() for head in heads)
    return are_numbers and len(set(heads)) == len(heads)


# Records


def _key(header: object) -> str:
    return re.sub(r"[\s-]+", "_", str(header).strip().lower())


def _names_components(keys: Sequence[str]) -> bool:
    fields = {_FIELD_OF.get(key) for key in keys}
    return bool({"source", "receiver"} <= fields or {"head", "name"} & fields)


def _from_records(path: Path, records: Sequence[KeyedRow]) -> Listing:
    keys = list(dict.fromkeys(key for _, record in records for key in record))
    if records and not _names_components(keys):
        raise MisrankError(
            f"{path} has records with the keys {joined(keys, 6)}. Give each `from` and `to`, or "
            "`layer` and `head`."
        )
    key_of = {_FIELD_OF[key]: key for key in reversed(keys) if key in _FIELD_OF}
    naming: list[str]
    if {"source", "receiver"} <= key_of.keys():
        naming = ["source", "receiver"]
    elif {"layer", "head"} <= key_of.keys():
        naming = ["layer", "head"]
    else:
        naming = [str(field) for field in ("head", "name") if field in key_of][:1]
    key_of = {field: key for field, key in key_of.items() if field in (*naming, "score", "kept")}

    unused, fractions, notes = [], [], []
    for key in keys:
        if key not in key_of.values() and not re.fullmatch(r"unnamed.*|index", key):
            cells = {str(record.get(key) or "").strip().lower() for _, record in records}
            if "layer" in naming and "mlp" in cells:
                raise MisrankError(
                    f"{path} has MLPs under `{key}`. Name each node in a column `node`, as a9.h9 "
                    "or m0."
                )
            if "source" in naming and cells & _LETTERS.keys():
                key_of["letter"] = key
            else:
                _check_unused(path, key, [record.get(key) for _, record in records])
                unused.append(key)
                if any((number(cell) or 0) % 1 for cell in cells):
                    fractions.append(key)
    if "score" not in key_of and len(fractions) == 1:
        key_of["score"] = fractions[0]
        unused.remove(fractions[0])
        notes.append(
            f"In {path.name}, `{fractions[0]}` was taken as the score, larger being better."
        )

    items = []
    for where, record in records:
        by_field = {field: record.get(key) for field, key in key_of.items()}
        items.append(_record_item(path, where, by_field, naming))
    if unused:
        notes.append(f"In {path.name}, these are not used: {joined(unused)}.")
    return Listing(path, items, notes)


def _check_unused(path: Path, key: str, values: Sequence[Any]) -> None:
    """Refuse a column that may say which rows are in the circuit."""
    cells = {str(value).strip().lower() for value in values}
    if _FINER.search(words_of(key)) and cells - {"", "none"}:
        raise MisrankError(
            f"{path} has `{key}`, but misrank keeps an edge or a head whole, at every position. "
            "Remove it, if that is what you mean."
        )
    if any(isinstance(value, list | dict) for value in values):
        raise MisrankError(
            f"{path} has a list under `{key}` in each record, so it may hold several circuits. "
            "Save each circuit's list in a file of its own."
        )
    is_flag = len(cells) > 1 and all(number(cell) in (0, 1, None) for cell in cells)
    is_flag = is_flag and all(
        number(cell) is not None or cell in ("", "x", "none") for cell in cells
    )
    names_several = len(cells) > 1 and _A_WHOLE_CIRCUIT.search(words_of(key))
    if is_flag or names_several or any(LEFT_OUT.match(words_of(cell)) for cell in cells):
        raise MisrankError(
            f"{path} has `{key}`, which may say which rows belong to the circuit. Keep only that "
            "circuit's rows and remove it, or call it `in_graph` if it marks them."
        )


def _record_item(path: Path, where: str, cells: Mapping[str, Any], naming: list[str]) -> Item:
    parts = [cells[field] for field in naming]
    if naming == ["layer", "head"]:
        indices = [re.fullmatch(r"\D{0,6}?(\d+)(\.0+)?", str(part)) for part in parts]
        if not all(indices) or "-" in str(parts):
            raise MisrankError(
                f"{path}{where}: {quoted(parts[0])} and {quoted(parts[1])} are no layer and head. "
                "Correct it. To list MLPs too, name each node in one column `node`, as a3.h4 or m0."
            )
        name = ".".join(index[1] for index in indices if index)
    else:
        names = [_item(path, where, part).name for part in parts]
        if letter := _LETTERS.get(str(cells.get("letter")).strip().lower()):
            names[-1] = re.sub(r"^(a\d+\.h\d+)$", rf"\1<{letter}>", respelt(names[-1]))
        name = "->".join(names)
    values = {field: number(cells[field]) for field in ("score", "kept") if field in cells}
    for field, value in values.items():
        if value is None or (field == "kept" and value not in (0, 1)):
            wanted = "a score" if field == "score" else "true or false"
            raise MisrankError(
                f"{path}{where}: {quoted(cells[field])} is not {wanted}. Correct it."
            )
    return Item(
        where, name, values.get("score"), bool(values["kept"]) if "kept" in values else None
    )
