"""The rows that an Iceberg snapshot's position delete files and deletion vectors take from its data files."""

import struct
import zlib
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyiceberg.avro.file import AvroFile
from pyiceberg.manifest import DATA_FILE_TYPE, MANIFEST_ENTRY_SCHEMAS, ManifestContent, ManifestEntryStatus
from pyroaring import BitMap64

from headwater import storage
from headwater.errors import DataError
from headwater.sources.lake.iceberg_io import StoreIO
from headwater.sources.lake.snapshot import as_bits, located

_MAGIC, _WORD = bytes.fromhex("d1d33964"), struct.Struct(">I")
_FIELDS = [it.name for it in DATA_FILE_TYPE[3].fields]


class _Vector(NamedTuple):
    """As a manifest names the fields."""

    referenced_data_file: str
    file_path: str
    content_offset: int
    content_size_in_bytes: int


class Deletes:
    def __init__(self, snapshot: Any, location: str) -> None:
        self._snapshot, self._location, self._io = snapshot, location, StoreIO({"table": location})
        self._positions_in = lru_cache(maxsize=16)(self._read_positions)

    def bits(self, task: Any) -> bytes:
        """For a task of pyiceberg's scan, whose delete files are all that may apply."""
        path, rows = task.file.file_path, task.file.record_count
        puffins = {it.file_path for it in task.delete_files if it.file_format.name == "PUFFIN"}
        if puffins and (vector := self._vectors.get(path)) and vector.file_path in puffins:
            return as_bits([self._read_vector(vector, rows)], rows)  # It includes all earlier deletes.
        paths = [it.file_path for it in task.delete_files if it.file_path not in puffins]
        found = [self._positions_in(it).get(path) for it in paths]
        return as_bits((it.to_numpy() for it in found if it), rows) if found else b""

    def _read_positions(self, path: str) -> dict[str, pa.ChunkedArray]:
        """For each data file, the numbers of its rows that a position delete file names."""
        deletes = pq.ParquetFile(self._io.new_input(path).open()).read(["file_path", "pos"])
        paths = deletes["file_path"]
        return {it.as_py(): deletes["pos"].filter(pc.equal(paths, it)) for it in paths.unique()}

    @cached_property
    def _vectors(self) -> dict[str, _Vector]:
        """By data file, which has at most one.

        pyiceberg drops where each lies, and applies all in a Puffin file, even those that were withdrawn.
        """
        manifests = [it for it in self._snapshot.manifests(self._io) if it.content == ManifestContent.DELETES]
        return {
            it.referenced_data_file: it for own in manifests for it in self._vectors_in(own.manifest_path)
        }

    def _vectors_in(self, manifest: str) -> Iterator[_Vector]:
        with AvroFile[Any](self._io.new_input(manifest), MANIFEST_ENTRY_SCHEMAS[3]) as entries:
            for status, *_, values in entries:
                file = dict(zip(_FIELDS, values, strict=True))
                if status != ManifestEntryStatus.DELETED and file["file_format"].upper() == "PUFFIN":
                    if None in (vector := _Vector(*(file[it] for it in _Vector._fields))):
                        raise DataError(f"{manifest} is damaged: it does not say where a deletion vector is.")
                    yield vector

    def _read_vector(self, vector: _Vector, rows: int) -> NDArray[np.uint64]:
        store = storage.store_for(uri := located(vector.file_path, self._location))
        start, stop = vector.content_offset, vector.content_offset + vector.content_size_in_bytes
        entry = store.stat(uri)
        blob = store.read(entry, start, stop) if entry and 0 <= start < stop <= entry.size else b""
        content = blob[_WORD.size : -_WORD.size]
        is_whole = blob == _WORD.pack(len(content)) + content + _WORD.pack(zlib.crc32(content))
        if is_whole and content.startswith(_MAGIC):
            positions = BitMap64.deserialize(content.removeprefix(_MAGIC))
            if not positions or positions.max() < rows:
                return np.array(positions.to_array(), np.uint64)
        raise DataError(f"The deletion vector in {uri} is missing or damaged. Restore the file.")
