"""A format of one's own: LIBSVM lines such as `1 3:0.5 7:2`."""

from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

import pyarrow as pa

import headwater


class LibsvmReader(headwater.Reader):
    suffixes = (".libsvm",)

    def read(self, file: BinaryIO) -> Iterator[pa.RecordBatch]:
        while lines := list(islice(file, 10_000)):
            rows = [line.split() for line in lines if line.strip()]
            pairs = [[cell.split(b":") for cell in row[1:]] for row in rows]
            yield pa.RecordBatch.from_pydict(
                {
                    "label": [int(row[0]) for row in rows],
                    "index": [[int(index) for index, _ in row] for row in pairs],
                    "value": [[float(value) for _, value in row] for row in pairs],
                }
            )
