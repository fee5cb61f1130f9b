"""Plain text: one row for each line, or for each file."""

from codecs import BOM_UTF8
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from headwater.buffers import Strings
from headwater.errors import DataError
from headwater.limits import MAX_RECORD_BYTES
from headwater.sources.base import Batch, Piece, Reading, RowError, Source
from headwater.sources.csv.text import Text
from headwater.sources.lines import TOO_LONG, WINDOW_BYTES, LineSource
from headwater.sources.streams import open_text, wrong_encoding


def _table(**columns: Strings) -> pa.Table:
    return pa.Table.from_arrays([it.to_arrow(pa.large_string()) for it in columns.values()], list(columns))


class LinesSource(LineSource):
    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        for text, start, stop, first_line in self.blocks(piece, reading):
            if not (block := text.raw[start:stop].replace(b"\r\n", b"\n").replace(b"\r", b"\n")):
                continue
            data = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
            is_end = data == ord("\n")
            ends = np.flatnonzero(is_end)
            rows = np.arange(len(ends))
            lines = Strings(data[~is_end], np.concatenate([[0], ends - rows]))
            yield Batch(_table(text=lines), rows + first_line)


class TextFilesSource(Source):
    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        file, parts = piece.file, list[bytes]()
        stream = open_text(file, self.config.encoding)
        while part := stream.read(WINDOW_BYTES):
            parts.append(part)
            if sum(map(len, parts)) > MAX_RECORD_BYTES:
                raise DataError(f"{file.uri}: {TOO_LONG} Set format to text for one record per line.")
        content = b"".join(parts).removeprefix(BOM_UTF8)
        if (bad := Text(content, at_end=True).first_invalid_byte(0, len(content))) is not None:
            error = RowError(file.uri, 0, None, wrong_encoding(content[bad], self.config.encoding))
            self.set_aside(reading, error, file.path)
            return
        yield Batch(_table(text=Strings.joined([content]), path=Strings.joined([file.path.encode()])))
