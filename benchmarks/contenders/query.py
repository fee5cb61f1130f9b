"""Headwater on the query in `source`."""

from pathlib import Path
from typing import Any

import headwater
from benchmarks.harness import ContenderError

PACKAGES = ("pyarrow", "trino")


def run(source: Path, output: Path, uri: str, **options: Any) -> None:
    query = (source / "query.sql").read_text()
    dataset = headwater.ingest(uri, str(output), query=query, **options)
    if (records := sum(dataset.rows.values())) != int(query.split()[-1]):
        raise ContenderError(f"{query} gave {records:,} records")
