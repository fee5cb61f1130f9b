"""The LMDB layout: for each row, one entry of raw bytes for each array that the other layouts have."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from headwater._util.arrays import edges_of
from headwater._util.extras import require
from headwater.kernels.buffers import Strings, from_numpy
from headwater.options.config import IngestConfig
from headwater.sources.arrays.lmdb import LmdbSource
from headwater.sources.base import InputFile, Piece, Reading
from headwater.sources.export import ExportedSplit, Packed
from headwater.tools.layouts.cells import (
    LISTS,
    MISSING,
    OFFSETS,
    Array,
    Batch,
    Cells,
    dtype_of,
    suffixes_of,
)

_DIGITS, _ENTRY_ROOM, _SPARE_ROOM = 12, 512, 16 << 20


def _names(features: list[Packed]) -> list[str]:
    """In the order of their keys. An entry's size makes offsets needless, but within a list of strings."""
    return sorted(it.key + suffix for it in features for suffix in suffixes_of(it) if suffix != OFFSETS)


def _raw(values: Array, splits: Array) -> Strings:
    return Strings(np.ascontiguousarray(values).view(np.uint8), splits * values.itemsize)


def _entries(feature: Packed, cells: Cells) -> dict[str, Strings]:
    values, splits, missing = cells
    key, entries = feature.key, {feature.key + MISSING: _raw(missing, np.arange(len(splits)))}
    if not feature.is_bytes:
        return entries | {key: _raw(values, splits)}
    lengths = _raw(np.diff(values.offsets), splits)
    return entries | {key: Strings(values.data, values.offsets[splits]), key + LISTS: lengths}


def write(path: str, features: list[Packed], batches: Iterable[Batch]) -> None:
    lmdb, names, passed = require("lmdb", "arrays"), _names(features), 0
    try:
        with lmdb.open(path, subdir=False, lock=False, sync=False, mode=0o666) as environment:
            for batch in batches:
                entries = {k: v for it in zip(features, batch, strict=True) for k, v in _entries(*it).items()}
                rows = len(batch[0].missing)
                size = sum(3 * int(np.ptp(entries[it].offsets)) + rows * _ENTRY_ROOM for it in names)
                used = (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]
                environment.set_mapsize(used + size + _SPARE_ROOM >> 20 << 20)
                numbers = [b"%0*d/" % (_DIGITS, row) for row in range(passed, passed + rows)]
                keys = np.char.add(np.array(numbers)[:, None], np.array(names, "S")).reshape(-1).tolist()
                columns = [entries[it].to_arrow().to_numpy(zero_copy_only=False) for it in names]
                with environment.begin(write=True) as transaction:
                    values = chain.from_iterable(zip(*columns, strict=True))
                    transaction.cursor().putmulti(zip(keys, values, strict=True), append=True)
                passed += rows
    except lmdb.Error as error:
        raise OSError(str(error)) from error


def _cells(feature: Packed, entries: dict[str, Strings]) -> Cells:
    def numbers(suffix: str, dtype: np.dtype[np.generic]) -> tuple[Array, Array]:
        raw = entries[feature.key + suffix]
        return raw.data[: raw.offsets[-1]].view(dtype), raw.offsets // dtype.itemsize

    values, splits = numbers("", dtype_of(feature))
    missing = numbers(MISSING, np.dtype("u1"))[0] if feature.missing else np.zeros(len(splits) - 1, np.uint8)
    if not feature.is_bytes:
        return Cells(values, splits, missing)
    if feature.width:
        return Cells(Strings(values, splits), np.arange(len(splits)), missing)
    lengths, splits = numbers(LISTS, np.dtype("<i8"))
    return Cells(Strings(values, edges_of(lengths)), splits, missing)


def read(file: ExportedSplit) -> Iterator[Batch]:
    features, rest = file.export.features, pa.nulls(0, pa.large_binary())
    names, piece = _names(features), Piece(InputFile(file.folder.members[0], "", None, ""))
    for table, _ in LmdbSource(IngestConfig.parse({"input": file.uri})).read(piece, Reading()):
        values = pa.concat_arrays([rest, *table["value"].chunks])
        whole = len(values) - len(values) % len(names)
        if whole:
            firsts = np.arange(0, whole, len(names))
            entries = {it: Strings.of(values.take(from_numpy(firsts + at))) for at, it in enumerate(names)}
            yield [_cells(it, entries) for it in features]
        rest = values[whole:]
