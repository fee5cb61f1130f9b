"""Finds a file's separator, the spaces around it and any title, from its first records."""

import re
from collections import Counter
from itertools import dropwhile, islice

from headwater._util.limits import MAX_COLUMNS
from headwater.errors import DataError
from headwater.kernels.csv import NO_ESCAPE, NO_QUOTE, SPACE, SPACE_AFTER, SPACE_BEFORE
from headwater.options.config import IngestConfig
from headwater.sources.csv.text import NO_DELIMITER, Dialect, Record, Text
from headwater.sources.csv.verdict import Verdict, judge, starts_numbers

RECORDS = 40  # As many decide the layout, and so a title may have half as many lines.
SEPARATORS = b",;\t|"
_FRAME, _DASH = rb'[ \t,;|":+]', "[-=]|\N{EN DASH}|\N{EM DASH}".encode()
DASHES = re.compile(rb"%s*(?:%s)(?:%s|%s){0,100000}(?![^\r\n])" % (_FRAME, _DASH, _FRAME, _DASH))
_RULE = re.compile(b"(?:%s){3}" % _DASH)  # One or two may stand for a missing value.
_NOT_A_NAME = re.compile(rb'["\s]*(?:#+ |sep=|.*(?:: |\b(?:19|20)\d\d-\d\d-\d\d))')
_TAB_SUFFIX = re.compile(r"\.(tsv|tab)(\.\w+)?$", re.I)


def spaces_around(lines: bytes, dialect: Dialect) -> int:
    """The sides on which every separator has a space. A cell that is empty or quoted needs none."""
    if dialect.delimiter == SPACE or b"%c " % dialect.delimiter not in lines:
        return 0
    delimiter, quote, escape = (b"\\x%02x" % max(it, 0) for it in dialect[:3])
    inner = b"[^%s%s]*" % (quote, escape)
    lines = re.sub(b"%s%s(?:%s.%s)*%s" % (quote, inner, escape, inner, quote), b"\0", lines)
    filling = b"[^ \r\n\0%s]" % delimiter
    if b"%c " % dialect.delimiter not in lines or re.search(delimiter + filling, lines):
        return 0
    is_before = re.search(b"%s +%s" % (filling, delimiter), lines) and not re.search(
        filling + delimiter, lines
    )
    return SPACE_AFTER | SPACE_BEFORE * bool(is_before)


def common_width(records: list[Record]) -> int:
    return Counter(it.width for it in reversed(records)).most_common(1)[0][0] if records else 0


class Candidate:
    """How the first records look if they are split in one way."""

    def __init__(self, text: Text, start: int, dialect: Dialect, config: IngestConfig) -> None:
        self.text, self.dialect, self._markers = text, dialect, frozenset(config.null_markers)
        self.records = list(islice(text.records(dialect, start), RECORDS))
        filled = list(dropwhile(lambda it: not self.line(it).strip(b" \t"), self.records))
        # Only in a file of one column is a line of spaces a row, and more text may be needed to tell.
        if filled[0].width > 1 if filled else not text.at_end and len(self.records) < RECORDS:
            self.records = filled
        self.title_records = 0
        self.possible_header: Record | None = None  # Under lines that may be a title, or the header itself.
        if config.header is None and len(self.records) > 1:
            self._find_title()
        self.table = self.records[self.title_records :]
        self.width = self.table[0].width if self.table else 0
        spare = self.spare(self.table[1:], self.width)
        steady = sum(it.width in (self.width, self.width + spare) for it in self.table)
        self.steadiness = steady / max(len(self.table), 1)

    def line(self, record: Record) -> bytes:
        return self.text.raw[record.start : record.end].rstrip(b"\r\n")

    def is_dashes(self, record: Record) -> bool:
        return bool(DASHES.match(self.text.raw, record.start))

    def is_rule(self, record: Record) -> bool:
        return self.is_dashes(record) and bool(_RULE.search(self.text.raw, record.start, record.end))

    def filled(self, record: Record) -> int:
        """The record's width without the empty cells at its end, which spreadsheets add."""
        line = self.line(record)
        return record.width - line.count(
            self.dialect.delimiter, len(line.rstrip(b"%c " % self.dialect.delimiter))
        )

    def spare(self, rows: list[Record], width: int) -> int:
        """The empty cells that rows have past a header's width."""
        common = common_width(rows)
        is_empty = common > width > 0 and all(self.filled(it) <= width for it in rows if it.width == common)
        return common - width if is_empty else 0

    def verdict(self, record: Record, below: list[Record]) -> Verdict:
        below = below[1:] if below and self.is_rule(below[0]) else below
        if not (first := self.text.glimpse(self.dialect, [record])):
            return Verdict.UNKNOWN
        if starts_numbers(first[0], self.text.glimpse(self.dialect, below[:2]), self._markers):
            return Verdict.NAMES
        return judge(first[0], self.text.glimpse(self.dialect, below), self._markers)

    def spaces(self) -> int:
        """The sides on which the header and every row have spaces."""
        if not self.table or not spaces_around(self.line(self.table[0]), self.dialect):
            return 0
        rows = (self.line(it) for it in self.table if not self.is_dashes(it))
        return spaces_around(b"\n".join(rows), self.dialect)

    def _find_title(self) -> None:
        first, width = self.records[0], common_width(self.records)
        if not 2 <= width <= MAX_COLUMNS or (first.width >= width and 2 * self.filled(first) > width):
            return
        fills = list(map(self.filled, self.records))
        full = (
            index
            for index, record in enumerate(self.records[: RECORDS // 2])
            if record.width >= min(width, max(fills)) and 2 * fills[index] > max(fills)
        )
        index = next(full, 0)
        # A lone last record is more likely a ragged row than a header with no data.
        if not 0 < index < len(self.records) - 1 or self.records[index].width > MAX_COLUMNS:
            return
        header, below = self.records[index], self.records[index + 1 :]
        names = [name.strip() for name in self.text.cells(self.dialect, header)][: fills[index]]
        verdict = self.verdict(header, below)
        if not all(names[1:]) or len(set(names)) < len(names) or verdict == Verdict.DATA:
            return
        is_set_off = self.records[index - 1].end < header.start and header.end == below[0].start
        signs = is_set_off + (verdict == Verdict.NAMES or self.is_rule(below[0]))
        if all(signs >= self._signs_needed(it, len(names)) for it in self.records[:index]):
            self.title_records = index
        else:
            self.possible_header = header

    def _signs_needed(self, record: Record, width: int) -> int:
        """How much must show that the header lies lower, for this line to be skipped."""
        line, filled = self.line(record)[:1000], self.filled(record)
        if _NOT_A_NAME.match(line) or (
            filled == 1 and record.width > 2 and b" " in line.strip(b" " + SEPARATORS)
        ):
            return 0
        # Rows that are one cell wider than their header are common: row names, or an unquoted separator.
        return 2 if filled > 1 and filled >= width - 1 else 1


def choose(text: Text, start: int, config: IngestConfig, uri: str) -> Candidate:
    mark = '"' if config.quote is None else config.quote
    quote = ord(mark) if mark else NO_QUOTE
    escape = ord(config.escape) if config.escape and config.escape != mark else NO_ESCAPE

    def candidate(delimiter: int) -> Candidate:
        dialect = Dialect(delimiter, quote, escape)
        plain = Candidate(text, start, dialect, config)
        if config.keep_spaces or b"%c " % delimiter not in text.raw:
            return plain
        if plain.steadiness == 1 and b"%c " % delimiter not in plain.line(plain.table[0]):
            return plain
        # Only with the spaces skipped does a quote after one open a cell.
        spaces = Candidate(text, start, dialect._replace(spaces=SPACE_AFTER), config).spaces()
        return Candidate(text, start, dialect._replace(spaces=spaces), config) if spaces else plain

    if config.delimiter is not None:
        return candidate(ord(config.delimiter) if config.delimiter else NO_DELIMITER)
    candidates = [candidate(separator) for separator in SEPARATORS if separator in text.raw]
    # An unsteady one still counts if it splits the first record, so that a ragged row is reported.
    wide = [it for it in candidates if it.width > 1 and (not it.title_records or it.steadiness >= 0.5)]
    if not wide:
        broken = (it for it in candidates if it.records and not it.width)
        ragged = (it for it in candidates if _has_wider_rows(it, config, uri))
        return next(broken, None) or next(ragged, None) or candidate(NO_DELIMITER)
    ranks = [(it.steadiness, not it.title_records) for it in wide]
    best = [it for it, rank in zip(wide, ranks, strict=True) if rank == max(ranks)]
    if len(best) > 1:
        both = " and ".join(repr(chr(it.dialect.delimiter)) for it in best)
        raise DataError(f"{uri}: {both} each split the lines evenly. Set delimiter to the one that is meant.")
    return best[0]


def _has_wider_rows(candidate: Candidate, config: IngestConfig, uri: str) -> bool:
    """Whether a table may lie under the one name, so that it would be a guess to read one column."""
    separator, rows = chr(candidate.dialect.delimiter), candidate.records[1:]
    if separator in (config.decimal, config.thousands) or (separator != "\t" and _TAB_SUFFIX.search(uri)):
        return False
    width = common_width(rows)
    is_steady = width > 1 and 2 * sum(it.width == width for it in rows) > len(rows)
    return is_steady and (config.header is None or candidate.spare(rows, 1) > 0)
