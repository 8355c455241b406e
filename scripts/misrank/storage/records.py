"""Small JSON files in which one step leaves its facts for a table."""

from misrank.core.formats import Format

_FORMAT = Format("record", 1)
read_record, write_record = _FORMAT.read_json, _FORMAT.write_json
