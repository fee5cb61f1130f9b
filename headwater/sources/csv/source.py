"""CSV and TSV files, read as columns of text whose types are found later.

A large file is cut at arbitrary bytes. A piece takes the records that start inside it, and guesses
which line end is the first outside quotes. The run checks each guess against the piece before.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import islice, pairwise
from typing import BinaryIO, cast

import pyarrow as pa

from headwater.errors import DataError, RowError
from headwater.kernels import csv as kernel
from headwater.sources.base import CELLS, OPTIONAL, Batch, InputFile, Joined, Piece, Reading, Sample, Source
from headwater.sources.csv import header_and_footer
from headwater.sources.csv.dialects import RECORDS
from headwater.sources.csv.faults import bad_record
from headwater.sources.csv.joined import join
from headwater.sources.csv.layout import LINE_END, Layout, find_layout
from headwater.sources.csv.text import Scan, Text
from headwater.sources.rows import RowLimits, rejected_text
from headwater.sources.streams import is_plain, likely_text_bytes, open_text, wrong_encoding
from headwater.storage.files import FetchedEntry

_HEAD_BYTES, _WINDOW_BYTES, _BATCH_CELLS = 64 << 10, 8 << 20, 1 << 21
_SAMPLE_PLACES, _TAIL_BYTES = 8, 4096
_BLANK = re.compile(b"[%s]*" % header_and_footer.BLANK)


@lru_cache(maxsize=16)
def _arrow_schema(names: tuple[str, ...], marks: str) -> pa.Schema:
    return pa.schema(
        pa.field(
            name or f"column_{index + 1}",
            pa.large_string(),
            metadata={CELLS: marks} | ({} if name else {OPTIONAL: ""}),
        )
        for index, name in enumerate(names)
    )


def _extended(text: Text, keep_from: int, stream: BinaryIO, size: int) -> Text:
    more = stream.read(size)
    return Text(memoryview(text.raw)[keep_from : text.size], more, at_end=len(more) < size)


def _guess_first_record(text: Text, layout: Layout) -> int:
    """The first line start from which the next records are well formed."""
    first = text.size
    for end in islice(LINE_END.finditer(text.raw, 0, text.size), 200):
        if not Scan(text, layout.dialect, end.end(), text.size, len(layout.names), 16).failed:
            return end.end()
        first = min(first, end.end())
    return first


class CsvSource(Source):
    missing = "empty"

    def takes_partition(self, key: str) -> bool:
        """Not from a folder that the pattern names, such as span=3: stock TFX reads those, and adds none."""
        return not any(
            f"{key}=" in it for it in [self.config.pattern or "", *self.config.input_split.values()]
        )

    def cut(self, file: InputFile, parts: int) -> list[Piece]:
        if self.config.skip_footer or not is_plain(file, self.config.encoding):
            return [Piece(file)]
        layout = None
        with suppress(RowError):  # Reading reports it.
            _, layout = self._read_head(file, open_text(file, self.config.encoding))
        if layout is None:
            return [Piece(file)]
        edges = [
            layout.data_start + (file.size - layout.data_start) * part // parts for part in range(parts + 1)
        ]
        return [
            Piece(file, start if index else 0, stop, 1 / parts, layout, exact_start=not index)
            for index, (start, stop) in enumerate(pairwise(edges))
        ]

    def sample(self, file: InputFile) -> Sample:
        if file.size <= _SAMPLE_PLACES * _HEAD_BYTES or len(pieces := self.cut(file, _SAMPLE_PLACES)) == 1:
            pieces = [Piece(file)]
        tables, sampled_bytes = [], 0
        for piece in pieces:
            reading = Reading()
            with suppress(RowError):  # The run itself reports it, with its line.
                start = piece.start or (piece.detail.data_start if piece.detail else 0)
                head = replace(piece, stop=start + _HEAD_BYTES)
                tables += [batch.table for batch in self._trusting.read(head, reading)]
            sampled_bytes += (reading.end or 0) - (reading.first or 0)
        return Sample(tables, min(1.0, sampled_bytes / likely_text_bytes(file)))

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        stream = open_text(piece.file, self.config.encoding)
        if lines := self.config.skip_footer:
            stream = cast(BinaryIO, header_and_footer.WithoutFooter(stream, lines, piece.file.uri))
        reading.lines = base = position = 0
        if piece.start == 0:
            text, layout = self._read_head(piece.file, stream)
            if layout is None:
                return
            position, reading.lines = layout.data_start, layout.lines_before_data
            reading.columns = frozenset(layout.names) - {""}
            reading.notes += layout.notes
            if self._may_have_subheader(text.raw, layout):
                self._check_subheader(piece.file, text, layout, reading)
        else:
            layout, base = piece.detail, stream.seek(piece.start - (not piece.exact_start))
            text = _extended(Text(at_end=False), 0, stream, self._wanted(piece, base))
            position = 0 if piece.exact_start else _guess_first_record(text, layout)
        reading.first = base + position

        schema, width, last = self._schema(layout), len(layout.names), None
        while True:
            stop = text.size + 1 if piece.stop is None else piece.stop - base
            capacity = 1 + min(_BATCH_CELLS, text.size - position) // width
            scan = Scan(text, layout.dialect, position, stop, width, capacity)
            self._check_encoding(piece.file, text, position, scan.position, reading.lines)
            if scan.rows or scan.outcome == kernel.REACHED_STOP:  # Even no rows show the columns.
                batch = self._batch(scan, schema, reading.lines)
                last = batch if scan.rows else last
                yield batch
            position, reading.end = scan.position, base + scan.position
            reading.lines += scan.lines
            reading.bare_rows += scan.bare_rows
            if scan.failed:
                self._check_encoding(piece.file, text, position, max(scan.resume, position), reading.lines)
                error = bad_record(piece.file.uri, scan, schema.names, reading.lines)
                if scan.outcome in (kernel.UNCLOSED_QUOTE, kernel.ROWS_IN_QUOTES):
                    raise error  # Nothing says where the row was meant to end.
                self.set_aside(reading, error, rejected_text(self.config, text.raw[position : scan.resume]))
                reading.lines += text.count_lines(position, scan.resume)
                position = scan.resume
            if scan.outcome == kernel.REACHED_STOP:
                if last and text.at_end and _BLANK.fullmatch(text.raw, position, text.size):
                    self._check_footer(piece.file, text, layout, last, reading)
                if self.config.skip_footer:
                    reading.notes.append(
                        f"{piece.file.uri}, from line {reading.lines + 1}: skipped the footer."
                    )
                return
            if scan.outcome == kernel.INCOMPLETE:
                size = self._room(piece.file, reading.lines, text.size - position)
                size = max(self._wanted(piece, base + text.size), size)
                text, base, position = _extended(text, position, stream, size), base + position, 0

    def read_joined(self, files: Sequence[InputFile]) -> Joined | None:
        if self.config.header not in (None, True) or not is_plain(files[0], self.config.encoding):
            return None
        if self.config.skip_rows or self.config.skip_footer:
            return None
        with suppress(DataError):
            layout = self._read_head(files[0], open_text(files[0], self.config.encoding))[1]
            contents = [cast(FetchedEntry, it.entry).data for it in files]
            if layout and not any(
                self._may_have_subheader(it, layout) or self._may_have_footer(it, len(it), layout)
                for it in contents
            ):
                return join(contents, layout, self._schema(layout), self.config.keep_spaces)
        return None

    @cached_property
    def _trusting(self) -> "CsvSource":
        """Takes every row for data that the config does not leave out."""
        told = {name: getattr(self.config, name) or 0 for name in ("skip_rows", "skip_footer")}
        return CsvSource(self.config.model_copy(update=told))

    def _may_have_subheader(self, raw: bytes, layout: Layout) -> bool:
        return self.config.skip_rows is None and header_and_footer.may_have_subheader(raw, layout.data_start)

    def _may_have_footer(self, raw: bytes, size: int, layout: Layout) -> bool:
        tail = raw[max(0, size - _TAIL_BYTES) : size]
        return self.config.skip_footer is None and header_and_footer.may_have_footer(
            tail, layout.dialect.delimiter, len(layout.names)
        )

    def _check_subheader(self, file: InputFile, text: Text, layout: Layout, reading: Reading) -> None:
        scan = Scan(text, layout.dialect, layout.data_start, text.size, len(layout.names), RECORDS)
        if scan.rows:
            self._check_encoding(file, text, layout.data_start, scan.position, layout.lines_before_data)
            batch = self._batch(scan, self._schema(layout), layout.lines_before_data)
            self._report(header_and_footer.subheader(batch.table, self.config), file, batch, reading)

    def _check_footer(
        self, file: InputFile, text: Text, layout: Layout, last: Batch, reading: Reading
    ) -> None:
        def whole() -> Iterator[pa.Table]:
            with suppress(RowError):  # The piece that holds it reports it, with its line.
                yield from (it.table for it in self._trusting.read(Piece(file), Reading()))

        if self._may_have_footer(text.raw, text.size, layout):
            self._report(header_and_footer.footer(last.table, self.config, whole), file, last, reading)

    def _report(
        self, doubt: header_and_footer.Doubt | None, file: InputFile, batch: Batch, reading: Reading
    ) -> None:
        if doubt is None:
            return
        # With rejects and declared types, such a row is set aside like any other that does not fit.
        if doubt.is_strong and not self.config.rejects:
            assert batch.lines is not None
            raise RowError(file.uri, int(batch.lines[doubt.row]), None, doubt.problem)
        reading.notes.append(f"{file.uri}: {doubt.problem}")

    @staticmethod
    def _batch(scan: Scan, schema: pa.Schema, lines_before: int) -> Batch:
        return Batch(pa.Table.from_arrays(scan.columns(), schema=schema), scan.row_lines + lines_before)

    def _schema(self, layout: Layout) -> pa.Schema:
        # Where commas do not split the cells, they may be decimal marks.
        marks = self.config.decimal or {".": ",", ",": "."}.get(self.config.thousands or "")
        marks = marks or ("." if layout.dialect.delimiter == ord(",") else ".,")
        return _arrow_schema(layout.names, marks)

    @staticmethod
    def _wanted(piece: Piece, offset: int) -> int:
        """The bytes to fetch next: the rest of the piece, and a little more for its last record."""
        return (
            _WINDOW_BYTES
            if piece.stop is None
            else min(max(piece.stop - offset, 0) + _HEAD_BYTES, 2 * _WINDOW_BYTES)
        )

    def _read_head(self, file: InputFile, stream: BinaryIO) -> tuple[Text, Layout | None]:
        text = _extended(Text(at_end=False), 0, stream, _HEAD_BYTES)
        while not text.at_end and text.size < _WINDOW_BYTES and text.count_lines(0, text.size) < RECORDS:
            text = _extended(text, 0, stream, text.size)
        self._check_encoding(
            file, text, 0, text.size if text.at_end else text.raw.rfind(b"\n", 0, text.size) + 1, 0
        )
        while (layout := find_layout(text, self.config, file.uri)) is None and not text.at_end:
            text = _extended(text, 0, stream, self._room(file, 0, text.size))
        return text, layout

    def _room(self, file: InputFile, line: int, held: int) -> int:
        limits = RowLimits.of(self.config)
        return limits.room(file.uri, line, held, "Look for a quote that is never closed.")

    def _check_encoding(self, file: InputFile, text: Text, start: int, stop: int, lines_before: int) -> None:
        if (at := text.first_invalid_byte(start, stop)) is not None:
            problem = wrong_encoding(text.raw[at], self.config.encoding)
            raise RowError(file.uri, lines_before + text.count_lines(start, at), None, problem)
