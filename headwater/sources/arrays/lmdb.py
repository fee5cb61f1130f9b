"""LMDB, one row for each key. The library crashes on a damaged file, so a child process reads it."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import IO

import numpy as np
import pyarrow as pa

from headwater._util.arrays import edges_of
from headwater._util.children import script_command
from headwater._util.extras import require
from headwater.errors import DataError
from headwater.kernels.buffers import Strings
from headwater.sources.arrays import lmdb_child
from headwater.sources.base import Batch, InputFile, Piece, Reading, Sample, Source
from headwater.storage import open_entry, store_for

_REQUEST_BYTES = 16 << 20


@contextmanager
def _local_path(file: InputFile) -> Iterator[str]:
    if store_for(file.uri).remote:
        with tempfile.NamedTemporaryFile(prefix="headwater-") as copy:
            shutil.copyfileobj(open_entry(file.entry), copy, _REQUEST_BYTES)
            copy.flush()
            yield copy.name
    else:
        yield file.uri
        open_entry(file.entry).read(1)  # Fails if the file was changed meanwhile.


def _tables(stream: IO[bytes]) -> Iterator[pa.Table]:
    """Stops quietly where the stream does: the child's exit status tells whether that is the end."""
    while len(header := stream.read(8)) == 8:
        count = int.from_bytes(header, sys.byteorder)
        if len(lengths := stream.read(16 * count)) < 16 * count:
            return
        offsets = edges_of(np.frombuffer(lengths, np.int64))
        if len(data := stream.read(offsets[-1])) < offsets[-1]:
            return
        both = Strings(np.frombuffer(data, np.uint8), offsets).to_arrow()
        yield pa.table({"key": both[:count], "value": both[count:]})


class LmdbSource(Source):
    def read(self, piece: Piece, reading: Reading) -> Generator[Batch, None, None]:
        require("lmdb", "arrays")
        with _local_path(piece.file) as path, tempfile.TemporaryFile() as messages:
            command = script_command(lmdb_child.__file__, path)
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=messages) as child:
                assert child.stdout
                yield from map(Batch, _tables(child.stdout))
            if child.returncode:
                messages.seek(0)
                last_line = messages.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise DataError(f"Cannot read {piece.file.uri}: {last_line or 'it is truncated or damaged'}.")

    def sample(self, file: InputFile) -> Sample:
        with closing(self.read(Piece(file), Reading())) as batches:
            table = next(batches).table
        return Sample([table], min(table.nbytes / file.size, 1.0))
