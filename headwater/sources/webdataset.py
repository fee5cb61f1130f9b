"""WebDataset shards: tar archives in which neighbouring files with one key are one row."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa

from headwater._util.limits import MAX_COLUMNS, MAX_RECORD_BYTES
from headwater.errors import RowError
from headwater.sources.base import Batch, InputFile, Piece, Reading, Sample, Source
from headwater.sources.json.source import JsonSource
from headwater.sources.streams import likely_text_bytes, open_bytes
from headwater.sources.tar import files_in
from headwater.storage.files import FetchedEntry

_KEY = "__key__"
_BATCH_BYTES, _SAMPLE_BYTES, _FILE_BYTES = 4 << 20, 256 << 10, 1024

Files = dict[str, bytes]  # By suffix.


class _BadFileError(Exception):
    """A file is not what its suffix says. The message starts with that suffix."""


class WebDatasetSource(Source):
    rows_have_own_columns = True

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        passed = 0
        for rows, _ in _groups(piece.file, reading, _BATCH_BYTES):
            yield from map(Batch, self._good_tables(rows, passed, piece.file, reading))
            passed += len(rows)

    def sample(self, file: InputFile) -> Sample:
        rows, size = next(_groups(file, reading := Reading(), _SAMPLE_BYTES), ([], 0))
        return Sample(list(self._good_tables(rows, 0, file, reading)), min(size / likely_text_bytes(file), 1))

    def _good_tables(
        self, rows: list[Files], first: int, file: InputFile, reading: Reading
    ) -> Iterator[pa.Table]:
        """Finds the bad rows by halving, and sets each aside in its turn."""
        try:
            tables: Iterable[pa.Table] = list(self._tables(rows, file, reading))
        except _BadFileError as error:
            if not (half := len(rows) // 2):
                key = rows[0][_KEY].decode(errors="backslashreplace")
                self.set_aside(reading, RowError(file.uri, first, None, f"{key}.{error}"), key)
                return
            tables = chain(
                self._good_tables(rows[:half], first, file, reading),
                self._good_tables(rows[half:], first + half, file, reading),
            )
        yield from tables

    def _tables(self, rows: list[Files], file: InputFile, reading: Reading) -> Iterator[pa.Table]:
        suffixes = list(dict.fromkeys(chain.from_iterable(rows)))
        if len(suffixes) > MAX_COLUMNS:
            raise ValueError(f"it has over {MAX_COLUMNS:,} suffixes. A key ends at the first dot of a name.")
        documents = [it for it in suffixes if it.rpartition(".")[2] == "json"]
        reading.names.update(it for it in suffixes if it not in documents)
        kept = [it for it in suffixes if it == _KEY or (it not in documents and self.config.keeps(it))]
        table, start = pa.table({it: _column(rows, it) for it in kept}), 0
        if not documents:
            yield table
            return
        for fields in self._fields(rows, documents, file):
            joined = table.slice(start, len(fields))
            for field, column in zip(fields.schema, fields.columns, strict=True):
                joined = joined if field.name == _KEY else joined.append_column(field, column)
            start += len(fields)
            yield joined

    def _fields(self, rows: list[Files], suffixes: list[str], file: InputFile) -> list[pa.Table]:
        """The JSON files as a line for each row, so that they get the types that JSON Lines would."""
        starts = {it: b',"%s":' % it.replace("\\", "\\\\").replace('"', '\\"').encode() for it in suffixes}
        lines = (b"".join(starts[it] + row[it] for it in suffixes if it in row) for row in rows)
        text = b"".join(b'{"%s":0%s}\n' % (_KEY.encode(), it.replace(b"\n", b" ")) for it in lines)
        inner = InputFile(FetchedEntry(file.uri, len(text), "", text), "", None, "")
        try:
            batches = list(
                JsonSource(self.config.model_copy(update={"rejects": 0})).read(Piece(inner), Reading())
            )
        except RowError as error:
            raise _BadFileError(f"{' or .'.join(suffixes)}: {error.problem}") from None
        if sum(len(it.table) for it in batches) != len(rows):
            raise _BadFileError(f"{' or .'.join(suffixes)} holds more than one value.")
        return [it.table for it in batches]


def _groups(file: InputFile, reading: Reading, most_bytes: int) -> Iterator[tuple[list[Files], int]]:
    """Some rows at a time, with about the bytes that they take in the archive."""
    stream: Any = open_bytes(file)
    rows, size = [], 0
    for row in _rows(io.BufferedReader(stream, 1 << 20), reading, file.uri):
        rows.append(row)
        size += sum(map(len, row.values())) + _FILE_BYTES * (len(row) - 1)
        if size >= most_bytes:
            yield rows, size
            rows, size = [], 0
    if rows:
        yield rows, size


def _rows(stream: BinaryIO, reading: Reading, uri: str) -> Iterator[Files]:
    row: Files = {}
    seen, size, unnamed = set(), 0, 0
    for path, data in files_in(stream):
        name = path.rpartition(b"/")[2]
        stem, _, ending = name.partition(b".")
        if not stem or not ending:
            unnamed += bool(stem)  # The others are hidden, as the ._ files of macOS are.
            continue
        key, suffix = path[: -len(ending) - 1], ending.decode(errors="backslashreplace").lower()
        if is_new := key != row.get(_KEY):
            if row:
                yield row
            row, size = {_KEY: key}, 0
        if suffix in row or (is_new and key in seen):
            raise ValueError(
                f"the key of {path.decode(errors='backslashreplace')} occurs twice. The files of a key must "
                "lie together, and once. Pack it again in order, as tar --sort=name does."
            )
        if (size := size + len(data)) > MAX_RECORD_BYTES:
            raise ValueError(f"the files of one key are over the limit of {MAX_RECORD_BYTES >> 20} MB.")
        seen.add(key)
        row[suffix] = data
    if row:
        yield row
    if unnamed:
        reading.notes.append(f"{uri}: {unnamed:,} of its files have no suffix, and were left out.")


def _column(rows: list[Files], suffix: str) -> pa.Array:
    values, kind = [row.get(suffix) for row in rows], suffix.rpartition(".")[2]
    if kind not in ("cls", "txt", _KEY):
        return pa.array(values, pa.large_binary())
    try:
        converted = [it if it is None else int(it) if kind == "cls" else it.decode() for it in values]
        return pa.array(converted, pa.int64() if kind == "cls" else pa.large_string())
    except (ValueError, OverflowError):
        what = "an integer of 64 bits" if kind == "cls" else "UTF-8 text"
        raise _BadFileError(f"{suffix} is not {what}.") from None
