"""Serialized Examples as an Arrow table, and in protobuf's deterministic form."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headwater.kernels import parse, unpack
from headwater.kernels.example import BYTES, FLOAT, INT64, NO_KIND, feature_rank
from headwater.kernels.machine import WIDE
from headwater.loader.decode.arena import make_arena
from headwater.loader.decode.index import Index

_TYPES = {BYTES: pa.large_binary(), FLOAT: pa.float32(), INT64: pa.int64()}
KIND_NAMES = {BYTES: "bytes", FLOAT: "float", INT64: "int64"}
PROBLEMS = {
    parse.MALFORMED: "the record is not a well-formed {}. To import other messages, set payload to 'proto'.",
    parse.HAS_FEATURE_LISTS: "the record is not an Example. If it is a SequenceExample, "
    "set payload to 'sequence_example'; for other messages, set it to 'proto'.",
    parse.BAD_NAME: "the name of a feature is not UTF-8.",
}


class Fault(NamedTuple):
    row: int
    feature: str | None
    problem: str


def binary_array(data: NDArray[np.uint8], offsets: NDArray[Any]) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data[: offsets[-1]])]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


class Examples:
    """The sound records of an index. `kinds` carries each feature's kind from one batch to the next."""

    def __init__(self, index: Index, feature_order: str, kinds: dict[str, int]) -> None:
        self._index, self._names, named = index, {}, []
        for number, (start, stop, section) in enumerate(index.names.tolist()):
            with suppress(UnicodeDecodeError):
                self._names[number] = (name := index.data[start:stop].tobytes()).decode()
                named.append((section, feature_rank(name, feature_order), number))
        named.sort()
        columns = np.full(len(index.names), -1, np.int64)
        columns[[number for *_, number in named]] = np.arange(len(named))
        self._features = [self._names[number] for section, _, number in named if section == parse.FEATURES]
        self._kinds = np.zeros(len(named), np.int64)
        self._kinds[: len(self._features)] = [kinds.get(name, NO_KIND) for name in self._features]
        self._columns, self._sums = columns, np.zeros((len(named), 3), np.int64)
        cells = np.empty((len(index.records), len(named)), np.int64)
        kept = parse.place_entries(index.records, index.entries, columns, self._kinds, cells, self._sums)
        self._cells = cells[:kept]
        self.sound_rows = np.flatnonzero(index.records[:, parse.FAULT] == parse.SOUND)
        kinds.update(zip(self._features, self._kinds.tolist(), strict=False))

    def faults(self, message: str = "Example") -> Iterator[Fault]:
        records = self._index.records
        for row in np.flatnonzero(records[:, parse.FAULT]).tolist():
            if records[row, parse.FAULT] != parse.OTHER_KIND:
                yield Fault(row, None, PROBLEMS[records[row, parse.FAULT]].format(message))
                continue
            name, kind = self._index.entries[records[row, parse.CULPRIT], [parse.NAME, parse.KIND]]
            found, earlier = KIND_NAMES[kind], KIND_NAMES[self._kinds[self._columns[name]]]
            problem = f"the feature is {found} here, but {earlier} in earlier records. Give it one kind."
            yield Fault(row, self._names[name], problem)

    def deterministic(self) -> pa.Array:
        from headwater.kernels.rewrite import rewrite_records

        data, records, entries, names, size_bound = self._index
        out, offsets = np.empty(size_bound + WIDE, np.uint8), np.empty(len(self._cells) + 1, np.int64)
        sound = records[self.sound_rows]
        rewrite_records(data, sound, entries, names, self._cells, len(self._features), out, offsets)
        return binary_array(out, offsets)

    def columns(self) -> dict[str, pa.Array]:
        rows, width = len(self._cells), len(self._features)
        kinds, (seen, counts, sizes) = self._kinds[:width], self._sums[:width].T
        arena, edges, places = make_arena(kinds, counts, sizes)
        row_splits, valid = np.empty((width, rows + 1), np.int64), np.zeros((width, -(-rows // 64)), np.int64)
        data, entries = self._index.data, self._index.entries
        unpack.unpack_columns(data, entries, self._cells, places, arena, row_splits, valid.reshape(-1))

        def column(number: int) -> pa.Array:
            if (kind := kinds[number]) == NO_KIND:
                return pa.nulls(rows)
            stop, _, first = places[number]
            parts = [arena[edges[number] : first]] if kind == BYTES else []
            buffers = [None, *map(pa.py_buffer, [*parts, arena[first:stop]])]
            values = pa.Array.from_buffers(_TYPES[kind], counts[number], buffers)
            buffers = [pa.py_buffer(valid[number]), pa.py_buffer(row_splits[number])]
            return pa.Array.from_buffers(pa.large_list(values.type), rows, buffers, children=[values])

        return {name: column(number) for number, name in enumerate(self._features) if seen[number]}
