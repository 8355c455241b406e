"""What `misrank audit` prints."""

import json
import sys
from collections.abc import Sequence

from misrank.storage.audit import tree
from misrank.storage.audit.lineage import Lineage, locate


def audit(table: str, filters: Sequence[str] | None, as_json: bool) -> int:
    results, path = locate(table)
    lineage = Lineage(results, path)
    found = tree.as_json(lineage)
    if filters is None:
        text = tree.as_text(lineage)
    elif lineage.faults:  # the pairs that are here now may not be the ones that were counted
        text = "The cell's pairs are not listed, since its files don't check out."
    else:
        from misrank.storage.audit.cell import find_row, pairs_behind  # pandas is slow to import

        cell = find_row(results / path, filters)
        pairs = pairs_behind(lineage, cell)
        found |= {"cell": cell, "pairs": pairs.to_dict("records")}
        where = " ".join(f"{key}={value}" for key, value in cell.items())
        count = f"{(pairs['outcome'] == 'misranked').sum():,} of {len(pairs):,} pairs are misranked"
        listed = pairs.to_string(index=False) + "\n\n" if len(pairs) else ""
        text = f"{listed}{where}\n{count}."
    print(json.dumps(found, indent=1) if as_json else f"{text}\n", flush=True)
    print(tree.verdict(lineage), file=sys.stderr if as_json or lineage.faults else sys.stdout)
    return int(bool(lineage.faults))
