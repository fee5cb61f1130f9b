"""A contender's source is a folder of files, or one that only says where a table or a database is."""

import json
from pathlib import Path

POINTER = "input.json"


def input_of(source: Path) -> tuple[str, dict[str, str]]:
    """The input as Headwater takes it, and its `query` if it has one."""
    if not (source / POINTER).exists():
        return str(source), {}
    options = json.loads((source / POINTER).read_text())
    return options.pop("input"), options
