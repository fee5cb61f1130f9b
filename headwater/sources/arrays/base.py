"""Named arrays as rows: one for each index of the first axis."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headwater._util.limits import MAX_RECORD_BYTES
from headwater.errors import DataError
from headwater.options.config import IngestConfig
from headwater.sources.base import Batch, InputFile, Piece, Reading, Sample, Source
from headwater.sources.expansion import BATCH_BYTES, slices
from headwater.sources.reshape import LEFT_OUT

UNNAMED = "array"
_CHUNK_ROW_BYTES, _SAMPLE_ROWS, _FIRST_OBJECT_ROWS, _MOST_OBJECT_ROWS = 64 << 20, 64, 16, 1024

# Each has `shape` and `dtype`, may have `chunks`, and gives NumPy arrays for slices of its first axis.
Arrays = Mapping[str, Any]


class ArraySource(Source):
    inflates_objects = False  # Whether a chunk of strings is decoded whole, however few of them are wanted.

    def __init__(self, config: IngestConfig) -> None:
        # Applied later by exact names, select would part an array from its shape.
        super().__init__(config.model_copy(update={"select": []}))
        self._select = config.select

    @abstractmethod
    def open(self, file: InputFile, reading: Reading) -> AbstractContextManager[Arrays]:
        """The arrays that `chosen` lets through, none of which is read yet."""

    def takes_partition(self, key: str) -> bool:
        return not self._select or key in self._select

    def can_cut(self, file: InputFile, arrays: Arrays) -> bool:
        return True

    def chosen(self, file: InputFile, names: list[str], reading: Reading) -> list[str]:
        """The arrays that select and drop leave, of which select names a part, or that an option reads."""
        select, drop = self._select, self.config.drop
        reading.names.update(
            names, [it for it in (*select, *drop) if any(_covers(it, name) for name in names)]
        )
        kept = [
            name
            for name in names
            if self.config.reads(name)
            or (
                (not select or any(_covers(it, name) or _covers(name, it) for it in select))
                and not any(_covers(it, name) for it in drop)
            )
        ]
        if not kept:
            left = f" that select and drop leave. It has: {', '.join(names[:20])}" if names else ""
            raise DataError(f"{file.uri} holds no arrays{left}.")
        return kept

    def _table(self, file: InputFile, arrays: Arrays, start: int, stop: int) -> pa.Table:
        fields, columns = [], []
        for key, array in arrays.items():
            is_dropped = any(_covers(it, key) for it in self.config.drop)
            for name, column in _columns(file, key, array[start:stop]):
                is_kept = not is_dropped and (
                    not self._select or any(_covers(it, name) for it in self._select)
                )
                if is_kept or self.config.reads(key):
                    metadata = None if is_kept else {LEFT_OUT: b""}
                    fields.append(pa.field(self._name(key, name), column.type, metadata=metadata))
                    columns.append(column)
        return pa.Table.from_arrays(columns, schema=pa.schema(fields))

    def _name(self, key: str, column: str) -> str:
        """An array's shape and fields follow it to its new name. Exact names are applied later."""
        rename = self.config.rename
        if key not in rename or column in (*rename, *self.config.drop):
            return column
        return rename[key] + column.removeprefix(key)

    def cut(self, file: InputFile, parts: int) -> list[Piece]:
        with self.open(file, Reading()) as arrays:
            rows, grain = _count_rows(file, arrays), _grain(arrays)
            if not rows or not self.can_cut(file, arrays):
                return [Piece(file)]
        step = math.ceil(rows / parts / grain) * grain
        return [
            Piece(file, at, min(at + step, rows), min(step, rows - at) / rows) for at in range(0, rows, step)
        ]

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        with self.open(piece.file, reading) as arrays:
            rows = _count_rows(piece.file, arrays)
            at, stop, grain = piece.start, piece.stop or rows, _grain(arrays)
            # The size of strings and ragged rows shows only once some are read.
            has_objects = any(it.dtype.hasobject for it in arrays.values())
            if has_objects and not self.inflates_objects:
                grain = min(grain, _MOST_OBJECT_ROWS)
            most = min(_step(arrays), max(grain, _MOST_OBJECT_ROWS)) if has_objects else _step(arrays)
            step = _FIRST_OBJECT_ROWS if has_objects else most
            while True:
                table = self._table(piece.file, arrays, at, min(at + step, stop))
                reading.names.update(table.schema.names if self._select else ())  # It may name a field.
                yield from map(Batch, slices(table))
                if (at := at + step) >= stop:
                    return
                fitting = min(BATCH_BYTES * step // max(table.nbytes, 1), most, step * 8)
                step = max(fitting // grain, 1) * grain

    def sample(self, file: InputFile) -> Sample:
        with self.open(file, Reading()) as arrays:
            rows = _count_rows(file, arrays)
            table = self._table(file, arrays, 0, min(rows, _SAMPLE_ROWS, _step(arrays)))
        return Sample([table], len(table) / max(rows, 1))


def _row_bytes(arrays: Arrays) -> int:
    return max(sum(math.prod(it.shape[1:]) * it.dtype.itemsize for it in arrays.values()), 1)


def _grain(arrays: Arrays) -> int:
    """The rows to read together, so that a stored chunk is not inflated again and again."""
    rows: int = max((getattr(it, "chunks", None) or (1,))[0] for it in arrays.values())
    return max(min(rows, _CHUNK_ROW_BYTES // _row_bytes(arrays)), 1)


def _step(arrays: Arrays) -> int:
    grain = _grain(arrays)
    return max(BATCH_BYTES // _row_bytes(arrays) // grain, 1) * grain


def _count_rows(file: InputFile, arrays: Arrays) -> int:
    examples = {it.shape[0] if it.shape else None: name for name, it in arrays.items()}
    if len(examples) > 1 or None in examples:
        found = ", ".join(f"{name!r} has {'none' if n is None else f'{n:,}'}" for n, name in examples.items())
        raise DataError(
            f"{file.uri}: the arrays need first axes of one length, but {found}. "
            "Choose those that belong together with select or drop."
        )
    if _row_bytes(arrays) > MAX_RECORD_BYTES:
        raise DataError(f"{file.uri}: one row is over the limit of {MAX_RECORD_BYTES >> 20} MB for a record.")
    return int(next(iter(examples)) or 0)


def _covers(given: str, name: str) -> bool:
    """A group stands for its arrays, and an array for its shape and fields."""
    return name == given or name.startswith((f"{given}/", f"{given}."))


def _columns(file: InputFile, name: str, block: NDArray[Any]) -> Iterator[tuple[str, pa.Array]]:
    for field in block.dtype.names or ():
        yield from _columns(file, f"{name}.{field}", block[field])
    if block.dtype.names:
        return
    if block.dtype.kind == "c":
        raise DataError(f"{file.uri}: {name!r} holds complex numbers, which no feature can. Use drop.")
    values = flat_values(block.reshape(-1))
    if block.ndim == 1:
        yield name, values
        return
    shape = np.array(block.shape[1:], np.int64)
    yield name, _lists(values, len(block), int(shape.prod()))
    yield f"{name}.shape", _lists(pa.array(np.tile(shape, len(block))), len(block), len(shape))


def _lists(values: pa.Array, rows: int, size: int) -> pa.Array:
    return pa.LargeListArray.from_arrays(np.arange(rows + 1, dtype=np.int64) * size, values)


def flat_values(flat: NDArray[Any]) -> pa.Array:
    if flat.dtype.kind in "SV":  # Arrow would end each value at its first zero byte.
        return pa.array(flat.tolist(), pa.large_binary())
    if flat.dtype.kind in "UT":
        return pa.array(flat.tolist(), pa.large_string())
    is_half = flat.dtype.kind == "f" and flat.dtype.itemsize == 2
    return pa.array(flat.astype(np.float32 if is_half else flat.dtype.newbyteorder("="), copy=False))
