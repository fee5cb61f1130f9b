"""Decodes the features that are asked for, whose kinds are known, and skips the others."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headwater.dataset.manifest import Kind
from headwater.kernels import gather, parse
from headwater.kernels.buffers import Mask, Strings, from_numpy, list_items, validity, view
from headwater.kernels.example import BYTES, FLOAT, INT64
from headwater.loader.decode.arena import Numbers, make_arena
from headwater.loader.decode.examples import KIND_NAMES, PROBLEMS, Fault
from headwater.loader.decode.pool import Pool

DTYPES: dict[Kind | None, Any] = {"int64": np.int64, "float": np.float32}
_NO_TOTALS = np.array([0, 0, np.iinfo(np.int64).max, 0])


class Column(NamedTuple):
    """One feature of some rows. Row i has values[row_splits[i]:row_splits[i + 1]]."""

    values: Any  # An array of numbers, or Strings.
    row_splits: Numbers
    null: Mask | None = None  # The rows without a list, if there are any.
    absent: Mask | None = None  # Those of them whose record does not name the feature.
    length: int | None = None  # That of every list, if they are known to agree.

    @classmethod
    def of(cls, lists: pa.Array, kind: Kind | None) -> "Column":
        (items, lengths), valid = list_items(lists), validity(lists)
        values = view(items, DTYPES[kind]).copy() if kind in DTYPES else Strings.of(items)
        found = np.unique(lengths if valid is None else lengths[valid])
        row_splits, length = np.concatenate([[0], np.cumsum(lengths)]), found[0] if len(found) == 1 else None
        return cls(values, row_splits, None if valid is None else ~valid, None, length)

    def to_arrow(self) -> pa.Array:
        is_bytes = isinstance(self.values, Strings)
        items = self.values.to_arrow().cast(pa.binary()) if is_bytes else from_numpy(self.values)
        valid = None if self.null is None else from_numpy(~self.null).buffers()[1]
        offsets = from_numpy(self.row_splits).cast(pa.int32()).buffers()[1]
        rows = len(self.row_splits) - 1
        return pa.Array.from_buffers(pa.list_(items.type), rows, [valid, offsets], children=[items])


class ColumnDecoder:
    def __init__(self, kinds: Mapping[str, Kind | None], pool: Pool) -> None:
        self._pool = pool
        self._names, codes = list(kinds), {name: code for code, name in KIND_NAMES.items()}
        self._kinds = np.array([codes[it or "bytes"] for it in kinds.values()], np.int64)
        names = Strings.joined([bytes(8), *(it.encode() for it in kinds)])
        slots = np.full(4 << len(kinds).bit_length(), -1, np.int64)
        gather.place_names(names.data, names.offsets[1:], slots)
        self._table = names.data, names.offsets[1:], slots

    def decode(self, addresses: Numbers, sizes: Numbers) -> dict[str, Column] | Fault:
        """The caller keeps the memory at those addresses alive."""
        kinds, shape = self._kinds, (len(self._kinds), len(addresses))
        cells, row_splits = self._numbers(*shape), self._numbers(shape[0], shape[1] + 1)
        values, totals = np.full(len(kinds), gather.ABSENT, np.int64), np.tile(_NO_TOTALS, (len(kinds), 1))
        fault = gather.find_cells(addresses, sizes, *self._table, kinds, values, cells, row_splits, totals)
        if fault[0]:
            return self._described(*fault)
        arena, edges, places = make_arena(
            kinds, row_splits[:, -1], totals[:, gather.BYTES_BOUND], self._pool.take
        )
        if (fault := gather.unpack_cells(addresses, sizes, kinds, cells, places, arena))[0]:
            return self._described(*fault)
        parts = zip(kinds.tolist(), edges.tolist(), places.tolist(), totals.tolist(), strict=False)
        columns = {}
        for number, (kind, edge, (stop, _, first), (gaps, _, least, most)) in enumerate(parts):
            columns[self._names[number]] = Column(
                _typed(arena[first:stop], arena[edge:first], kind),
                row_splits[number],
                cells[number] < 0 if gaps else None,
                cells[number] == gather.ABSENT if gaps else None,
                most if least == most else None,
            )
        return columns

    def _numbers(self, lines: int, count: int) -> Numbers:
        return self._pool.take(8 * lines * count).view(np.int64).reshape(lines, count)

    def _described(self, fault: int, row: int, column: int) -> Fault:
        name = self._names[column] if column >= 0 else None
        if fault != parse.OTHER_KIND:
            return Fault(row, name, PROBLEMS[fault].format("Example"))
        return Fault(row, name, f"the feature should be {KIND_NAMES[self._kinds[column]]}, and is not.")


def _typed(data: NDArray[np.uint8], offsets: NDArray[np.uint8], kind: int) -> Any:
    if kind == BYTES:
        return Strings(data, offsets.view(np.int64))
    return data.view({FLOAT: np.float32, INT64: np.int64}[kind])
