"""The best script, for Parquet. As for CSV, it does less than the others: a CRC split, and no shuffle."""

from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.contenders.script import write_examples

PACKAGES = ("tfx-bsl",)


def run(source: Path, output: Path) -> None:
    (file,) = source.iterdir()
    write_examples(pq.read_table(file), output)
