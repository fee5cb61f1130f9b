"""Plain text: one row for each line, or for each file."""

from codecs import BOM_UTF8
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headwater.errors import DataError, RowError
from headwater.kernels.buffers import Strings
from headwater.sources.base import Batch, Piece, Reading, Source
from headwater.sources.csv.text import Text
from headwater.sources.lines import WINDOW_BYTES, LineSource
from headwater.sources.rows import RowLimits
from headwater.sources.streams import open_text, wrong_encoding

_LF, _CR = b"\n\r"


def _table(**columns: Strings) -> pa.Table:
    return pa.Table.from_arrays([it.to_arrow(pa.large_string()) for it in columns.values()], list(columns))


def _line_ranges(text: Text, start: int, stop: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where each line starts and ends, without its LF, CR or CR LF."""
    data = text.bytes[start:stop]
    marks = np.flatnonzero(data <= _CR)
    marks = marks[(data[marks] == _LF) | (data[marks] == _CR)]
    is_pair = (np.diff(marks) == 1) & (data[marks[:-1]] == _CR) & (data[marks[1:]] == _LF)
    pairs = np.flatnonzero(is_pair)
    starts = np.concatenate([[0], np.delete(marks, pairs) + 1])
    ends = np.append(np.delete(marks, pairs + 1), len(data))
    count = len(starts) - (starts[-1] == len(data))
    return starts[:count] + start, ends[:count] + start


class LinesSource(LineSource):
    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        for text, start, stop, first_line in self.blocks(piece, reading):
            if start == stop:
                continue
            starts, ends = _line_ranges(text, start, stop)
            lines = Strings.of_ranges(text.bytes, starts, ends)
            yield Batch(_table(text=lines), np.arange(len(ends)) + first_line)


class TextFilesSource(Source):
    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        file, parts, limits = piece.file, list[bytes](), RowLimits.of(self.config)
        stream = open_text(file, self.config.encoding)
        while part := stream.read(WINDOW_BYTES):
            parts.append(part)
            if sum(map(len, parts)) > limits.size:
                raise DataError(f"{file.uri}: {limits.too_long} Set format to text for one record per line.")
        content = b"".join(parts).removeprefix(BOM_UTF8)
        if (bad := Text(content, at_end=True).first_invalid_byte(0, len(content))) is not None:
            error = RowError(file.uri, 0, None, wrong_encoding(content[bad], self.config.encoding))
            self.set_aside(reading, error, file.path)
            return
        path = file.path.encode(errors="backslashreplace")
        yield Batch(_table(text=Strings.joined([content]), path=Strings.joined([path])))
