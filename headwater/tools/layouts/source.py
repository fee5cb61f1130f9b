"""Reads an export back as the records that it was made from."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from headwater import storage
from headwater._util.arrays import edges_of
from headwater.engine.encode.columns import Column
from headwater.engine.encode.records import Serializer
from headwater.errors import DataError, UsageError
from headwater.kernels.buffers import Strings
from headwater.kernels.example import feature_rank
from headwater.loader.decode.index import Payloads
from headwater.sources.base import Batch, InputFile, Piece, Reading, Sample, Source
from headwater.sources.export import ExportedSplit, Packed
from headwater.sources.tfrecord import TfRecordSource
from headwater.tools.inspection.verify import file_fault
from headwater.tools.layouts import arrays, lmdb, parquet
from headwater.tools.layouts.cells import ABSENT, BARE, EMPTY, Cells

_NO_FEATURES = b"\n\0"


def _column(feature: Packed, cells: Cells) -> Column:
    values, splits, missing = cells
    edges = [(splits, len(values)), *([(values.offsets, len(values.data))] if feature.is_bytes else [])]
    # The serializer trusts these.
    if len(splits) != len(missing) + 1 or any(
        np.diff(it, prepend=0, append=end).min() < 0 for it, end in edges
    ):
        raise ValueError(f"the offsets of {feature.key} do not fit its values")
    if (is_empty := missing == EMPTY).any():
        values, splits = (
            values.take(np.flatnonzero(~is_empty)) if feature.is_bytes else values[~is_empty],
            edges_of(~is_empty),
        )
    return Column(feature.name, feature.kind, values, splits, (missing == 0) | is_empty)


def _serialized(columns: list[Column], rows: int) -> Strings:
    written = Serializer(columns, rows, typed_missing=False).write(0, rows)
    return Strings(written.data[: written.offsets[-1]].copy(), written.offsets)


def _records(features: list[Packed], batch: list[Cells], order: str) -> Strings:
    rows, pairs = len(batch[0].missing), list(zip(features, batch, strict=True))
    if any(len(it.missing) != rows for it in batch):
        raise ValueError("its features differ in their rows")
    pairs.sort(key=lambda pair: feature_rank(pair[0].name.encode(), order))
    if all(it.missing.max() < ABSENT for it in batch):
        return _serialized([_column(*it) for it in pairs], rows)
    # Examples that follow one another parse as one, so each row joins just the features that it has.
    parts = [Strings.joined([_NO_FEATURES] * rows), *(_serialized([_column(*it)], rows) for it in pairs)]
    kept = np.stack([batch[0].missing != BARE, *(cells.missing < ABSENT for _, cells in pairs)], axis=1)
    firsts = edges_of(np.array([len(it.data) for it in parts]))
    edges = np.stack([it.offsets + first for it, first in zip(parts, firsts, strict=False)], axis=1)
    joined = Strings.of_ranges(np.concatenate([it.data for it in parts]), edges[:-1][kept], edges[1:][kept])
    return Strings(joined.data, joined.offsets[edges_of(kept.sum(axis=1))])


class ExportSource(TfRecordSource):
    def prepare(self, job: Any) -> None:
        if self.config.payload == "sequence_example":
            raise UsageError("An export holds Examples, so it cannot be read as SequenceExamples.")
        for file in job.inputs:
            root, entries = file.uri.rpartition("/")[0], {it.uri: it for it in file.folder.members}
            for path, stored in file.export.files.items():
                entry, is_own = entries.get(storage.join(root, path)), path.partition("/")[0] == file.path
                if is_own and (fault := file_fault(path, entry, stored)):
                    raise DataError(f"{root} is damaged: {fault}. Restore it, or export the dataset again.")

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        file, passed = piece.file, 0
        assert isinstance(file, ExportedSplit)
        kinds: dict[str, int] = {}
        for batch in {"lmdb": lmdb.read, "parquet": parquet.read}.get(file.export.layout, arrays.read)(file):
            records = _records(file.export.features, batch, self.config.feature_order)
            payloads = Payloads(records.data, records.offsets[:-1], records.offsets[1:])
            yield from self._batches(file.uri, passed, payloads, kinds, reading)
            passed += len(records)
        if passed != (rows := file.export.rows[file.name]):
            raise DataError(f"{file.uri} has {passed:,} rows, but export.json says {rows:,}.")

    def sample(self, file: InputFile) -> Sample:
        assert isinstance(file, ExportedSplit)
        tables = Source.sample(self, file).tables
        return Sample(tables, sum(map(len, tables)) / max(file.export.rows[file.name], 1))
