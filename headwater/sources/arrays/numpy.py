""".npy and .npz files. Nothing in them is ever unpickled."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from io import BufferedReader
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from headwater.errors import DataError
from headwater.sources.arrays.base import UNNAMED, Arrays, ArraySource
from headwater.sources.base import InputFile, Reading
from headwater.storage import open_entry

_REQUEST_BYTES = 1 << 20


class _StoredArray:
    def __init__(self, stream: IO[bytes], size: int, place: str) -> None:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        )
        self.shape, self.by_columns, self.dtype = read_header(stream)
        self._stream, self._start = stream, stream.tell()
        if self.dtype.hasobject:
            raise DataError(
                f"{place} holds pickled objects, which could run code. Save numbers or strings, or use drop."
            )
        self._row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        if (expected := self._start + math.prod(self.shape) * self.dtype.itemsize) != size:
            raise DataError(
                f"{place} is damaged: it has {size:,} bytes, and its header calls for {expected:,}."
            )

    @cached_property
    def _mapped(self) -> NDArray[Any]:
        """In Fortran order a row is spread over the whole file, so it is read from a local copy."""
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(self._stream, copy, _REQUEST_BYTES)
            copy.flush()
            return np.memmap(copy, self.dtype, "r", shape=self.shape, order="F")

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        shape = (rows.stop - rows.start, *self.shape[1:])
        if not math.prod(shape):
            return np.empty(shape, self.dtype)
        if self.by_columns:
            return np.ascontiguousarray(self._mapped[rows])
        if self._stream.tell() != (start := self._start + rows.start * self._row_bytes):
            self._stream.seek(start)
        return np.frombuffer(self._stream.read(shape[0] * self._row_bytes), self.dtype).reshape(shape)


def _is_archive(file: InputFile) -> bool:
    return open_entry(file.entry).read(2) == b"PK"


class NumpySource(ArraySource):
    def can_cut(self, file: InputFile, arrays: Arrays) -> bool:
        """An archive's checksums hold only for a reader that goes from start to end."""
        return not _is_archive(file) and not arrays[UNNAMED].by_columns

    @contextmanager
    def open(self, file: InputFile, reading: Reading) -> Iterator[Arrays]:
        with ExitStack() as stack:
            stream = stack.enter_context(BufferedReader(open_entry(file.entry), _REQUEST_BYTES))
            if not _is_archive(file):
                yield dict.fromkeys(
                    self.chosen(file, [UNNAMED], reading), _StoredArray(stream, file.size, file.uri)
                )
                return
            archive = stack.enter_context(zipfile.ZipFile(stream))
            members = {it.filename.removesuffix(".npy"): it for it in archive.infolist() if not it.is_dir()}
            yield {
                name: _StoredArray(
                    stack.enter_context(archive.open(members[name])),
                    members[name].file_size,
                    f"{file.uri}: {name!r}",
                )
                for name in self.chosen(file, list(members), reading)
            }
