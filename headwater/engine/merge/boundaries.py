"""Follows each file through its pieces, which is how a guessed start is checked and a fault located."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from headwater.engine.encode.evidence import by_letters
from headwater.engine.plan import Unit
from headwater.engine.read.rejects import Reject, describe
from headwater.errors import DataError, OneTooManyError, RowError, UsageError
from headwater.sources.base import InputFile, Reading, Source
from headwater.sources.reshape import as_options_spell, names_in_options, new_names

BadRows = list[tuple[RowError, str]]  # Each with its text.
Header = tuple[str, dict[str, str]]  # A file, and the columns that it has.


@dataclass
class FilesRead:
    """What reading some files came to."""

    rows: dict[tuple[str, str | None], int] = field(default_factory=Counter)  # By file and input split.
    names: set[str] = field(default_factory=set)  # Of the source's columns.
    rejects: list[Reject] = field(default_factory=list)
    bare_rows: int = 0
    notes: list[str] = field(default_factory=list)
    first_headers: dict[tuple[str | None, int], Header] = field(default_factory=dict)  # By split and span.
    respelled: dict[str, str] = field(default_factory=dict)
    beside_their_twin: set[str] = field(default_factory=set)

    @property
    def rows_kept(self) -> int:
        return sum(self.rows.values()) - len(self.rejects)

    def add(self, later: "FilesRead", source: Source, uri: str) -> None:
        """For other files, of which `uri` is one."""
        for (split, span), header in later.first_headers.items():
            self.check_header(split, span, header)
        self.rows.update(later.rows)
        self.names |= later.names
        self.rejects += later.rejects
        self.bare_rows += later.bare_rows
        self.notes += later.notes
        self.respelled |= later.respelled
        self.beside_their_twin |= later.beside_their_twin
        self.check_spellings(source, uri)
        if len(self.rejects) > (most := source.config.rejects):
            first = self.rejects[most]
            place = f"line {first['line']}" if "line" in first else f"row {first['row']}"
            raise DataError(
                f"{first['uri']}, {place}: {first['problem']} At most {most:,} rows may be set aside."
            )

    def check_header(self, split: str | None, span: int, header: Header) -> None:
        """Columns may come and go between spans, but within one that is more likely a stray file."""
        (uri, columns), (first_uri, expected) = header, self.first_headers.setdefault((split, span), header)
        if columns.keys() != expected.keys():
            differences = {
                "lacks": [name for letters, name in expected.items() if letters not in columns],
                "adds": [name for letters, name in columns.items() if letters not in expected],
            }
            told = " and ".join(
                f"{verb} {sorted(names)[:10]}" for verb, names in differences.items() if names
            )
            raise DataError(
                f"{uri} does not have the columns of {first_uri}: it {told}. Mend its header, "
                "make them agree with select or drop, or leave it out with a pattern."
            )

    def check_spellings(self, source: Source, uri: str) -> None:
        """An option's `Fee` covers a file's `fee`, which is a guess if any file has both."""
        for name, meant in self.respelled.items():
            if source.rows_have_own_columns or name in self.beside_their_twin:
                raise UsageError(
                    f"An option names the column {meant!r}, and some rows have {name!r} instead "
                    f"(see {uri}). Name both spellings in select, drop or rename, or use only one."
                )


def corrected(unit: Unit, readings: Sequence[Reading], end: int | None) -> Unit | None:
    """The unit to read instead, if it guessed that its first record starts elsewhere than the last ended."""
    first = unit.pieces[0]
    if first.exact_start or end is None or end == readings[0].first:
        return None
    return replace(unit, pieces=(replace(first, start=end, exact_start=True),))


class Boundaries:
    """Takes the units in the order of the input."""

    def __init__(self, source: Source) -> None:
        self.files = FilesRead()
        self._source, self._most_rejects = source, source.config.rejects
        self.end: int | None = None  # Of the latest piece.
        self._passed = 0  # The lines, or else rows, of the current file so far.

    def add(
        self, unit: Unit, readings: Sequence[Reading], bad_rows: BadRows, error: DataError | None
    ) -> None:
        files, checked = self.files, None
        for piece, reading in zip(unit.pieces, readings, strict=False):
            file, rows = piece.file, reading.rows + len(reading.set_aside)
            if piece.start == 0:
                self._passed = 0
            if reading.names or reading.columns is not checked:  # Small files share one set of columns.
                self._check_columns(file, unit.span, reading)
                files.names |= reading.names
                checked = reading.columns
            if reading.set_aside or bad_rows or error:
                measure = "row" if reading.lines is None else "line"
                self._set_aside(reading.set_aside + [it for it in bad_rows if it[0].uri == file.uri], measure)
                if isinstance(error, RowError) and error.uri == file.uri:
                    raise self._stopped_by(error, measure)
            self._passed += rows if reading.lines is None else reading.lines
            self.end, key = reading.end, (file.uri, file.split)
            files.rows[key] = files.rows.get(key, 0) + rows
            if reading.bare_rows or reading.notes:
                files.bare_rows += reading.bare_rows
                files.notes += reading.notes
        if error:
            raise error

    def _check_columns(self, file: InputFile, span: int, reading: Reading) -> None:
        files, config = self.files, self._source.config
        if reading.columns is not None:
            files.check_header(file.split, span, (file.uri, _comparable(reading.columns, self._source)))
        if config.names_columns and reading.names:
            files.respelled |= as_options_spell(reading.names, config)
            named = {it.casefold() for it in names_in_options(config) if it in reading.names}
            files.beside_their_twin |= {it for it in reading.names if it.casefold() in named}
            files.check_spellings(self._source, file.uri)

    def _set_aside(self, bad_rows: BadRows, measure: str) -> None:
        for error, text in sorted(bad_rows, key=lambda it: it[0].position):
            if len(self.files.rejects) == self._most_rejects:
                raise self._stopped_by(OneTooManyError(*error.args), measure)
            self.files.rejects.append(describe(error, text, measure, self._passed))

    def _stopped_by(self, error: RowError, measure: str) -> DataError:
        if not self._most_rejects:
            return error.located(measure, self._passed)
        limit = (
            f"At most {self._most_rejects:,} rows may be set aside."
            if isinstance(error, OneTooManyError)
            else "Such a fault cannot be set aside."
        )
        return DataError(f"{error.located(measure, self._passed)} {limit}")


@lru_cache(maxsize=8)  # Many small files share one header.
def _comparable(columns: frozenset[str], source: Source) -> dict[str, str]:
    """The kept columns, by their names in small letters unless that would merge two."""
    kept = by_letters(new_names(columns, source).values())
    return {name if len(names) > 1 else letters: name for letters, names in kept.items() for name in names}
