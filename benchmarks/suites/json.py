"""JSON Lines to split, gzipped TFRecords: Headwater and the fastest script on TFX's libraries."""

import json

import pyarrow.csv

from benchmarks.datasets import Data, taxi
from benchmarks.harness import Comparison, Entry


def taxi_lines(rows: int) -> Data:
    source = taxi(rows).path
    path = source.with_suffix(".jsonl")
    if not path.exists():
        convert = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
        partial = source.with_suffix(".jsonl.partial")
        with partial.open("w") as file:
            for batch in pyarrow.csv.read_csv(source, convert_options=convert).to_batches():
                file.writelines(f"{json.dumps(row)}\n" for row in batch.to_pylist())
        partial.replace(path)
    return Data(path, rows)


ENTRIES = [
    Entry("Headwater function", "function", {"statistics": False}),
    Entry("Best script", "json_script", peer=True),
]

COMPARISONS = [Comparison("Taxi trips as JSON Lines", ENTRIES, taxi_lines, 1_000_000)]
