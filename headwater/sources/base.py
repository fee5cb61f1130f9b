"""What a source is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from headwater.errors import OneTooManyError, RowError
from headwater.options.config import IngestConfig
from headwater.sources.rows import may_quote
from headwater.storage import Entry

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

# Field metadata. CELLS marks text whose type is still to be found, and holds the decimal marks that it
# may use. An OPTIONAL column becomes a feature only if it has a value somewhere.
CELLS, OPTIONAL = b"headwater.cells", b"headwater.optional"
# Besides marks, CELLS may say that "" is a value, that true and false occur too, or that 09 is a number.
JSON_CELLS, JSON_BOOLEAN_CELLS, PARTITION_CELLS = ".j", ".b", ".p"
# A RECORD column holds finished records, which are written as they are. The table's other columns then
# only describe them, for the schema, the statistics and split_by. STALE ones only decide the split.
RECORD, STALE = b"headwater.record", b"stale"


@dataclass(slots=True, unsafe_hash=True)  # Never changed; freezing would triple the cost of making one.
class InputFile:
    entry: Entry
    path: str  # Relative to the input folder.
    split: str | None
    fingerprint: str

    uri = property(attrgetter("entry.uri"))
    size = property(attrgetter("entry.size"))


@dataclass(slots=True, unsafe_hash=True)  # Never changed; freezing would triple the cost of making one.
class Piece:
    """A whole file, or the part from `start` to `stop` in the source's own measure (bytes, row groups)."""

    file: InputFile
    start: int = 0
    stop: int | None = None
    share: float = 1.0  # Of the file's data.
    detail: Any = None  # What `cut` learned and `read` needs.
    exact_start: bool = True  # False where `read` has to guess at which byte the first record starts.

    def with_entry(self, entry: Entry) -> "Piece":
        old = self.file
        if type(old) is InputFile:  # `replace` costs as much as reading a tiny file.
            file = InputFile(entry, old.path, old.split, old.fingerprint)
        else:
            file = replace(old, entry=entry)
        return Piece(file, self.start, self.stop, self.share, self.detail, self.exact_start)


@dataclass(slots=True)
class Reading:
    """What became of one piece. The source fills in what applies to it."""

    rows: int = 0
    lines: int | None = None  # Passed so far, in a format that has lines.
    first: int | None = None  # Where a guessed start landed, which must be where the piece before ended.
    end: int | None = None
    columns: frozenset[str] | None = None  # Given where every file must have the same ones.
    names: set[str] = field(default_factory=set)  # Of all its columns, those left out included.
    bare_rows: int = 0
    set_aside: "list[tuple[RowError, str]]" = field(default_factory=list)  # Each with the row's text.
    notes: list[str] = field(default_factory=list)


class Batch(NamedTuple):
    table: "pa.Table"
    lines: "NDArray[np.int64] | None" = None  # Each row's line within the piece, from 0.


class Joined(NamedTuple):
    """The rows of several whole files, each row on a line of its own."""

    table: "pa.Table"
    readings: list[Reading]  # Of each file, with its `rows` set.
    first_line: int  # Of each file's first row, from 0.


class Sample(NamedTuple):
    tables: "list[pa.Table]"
    share: float | None  # Of the file's data, if known.


class Source(ABC):
    """A format. The built-in ones subclass this, as may a plug-in for which a `Reader` is too little.

    A subclass implements `read`. With `cut`, several workers share one file. The methods are described beside
    their types, in `headwater/sources/base.py`.

    Args:
        config: The options of the ingest.
    """

    suffixes: ClassVar[tuple[str, ...]] = ()  # Of a plug-in's files.
    # Its inputs are streams from a server, and their URIs hold no data.
    reads_streams: ClassVar[bool] = False
    # How a missing value is written unless the config says otherwise.
    missing: ClassVar[str] = "no-kind"
    # Such a source is given all of a unit's pieces at once, through `read_many`.
    one_row_per_file: ClassVar[bool] = False
    # Where no file states its columns, a row is split by the ones in which it has a value.
    rows_have_own_columns: ClassVar[bool] = False

    def __init__(self, config: IngestConfig) -> None:
        self.config = config

    def prepare(self, job: Any) -> None:  # noqa: B027
        """Called once with the resolved job, before anything is read."""

    def takes_partition(self, key: str) -> bool:
        """Whether a `key=value` folder above a file adds a column."""
        return True

    def read_many(self, pieces: Iterator[Piece], readings: list[Reading]) -> Iterator[Batch]:
        """Appends a reading for each piece, with its `rows` set."""
        raise NotImplementedError

    def read_joined(self, files: Sequence[InputFile]) -> Joined | None:
        """Small fetched files at once. With None they are read one by one, which also reports any fault."""
        return None

    def set_aside(self, reading: Reading, error: RowError, text: str) -> None:
        """Notes a bad row so that reading can go on, or raises if the config allows no more of them."""
        if len(reading.set_aside) >= self.config.rejects:
            raise OneTooManyError(*error.args) from None
        # The row may hold values that were left out on purpose.
        reading.set_aside.append((error, text if may_quote(self.config) else ""))

    @abstractmethod
    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        """The piece's rows, in batches of some megabytes."""

    def cut(self, file: InputFile, parts: int) -> list[Piece]:
        """About `parts` pieces that workers can read side by side."""
        return [Piece(file)]

    def sample(self, file: InputFile) -> Sample:
        """A few rows, from which to guess the types and the size of the output."""
        batches = self.read(Piece(file), Reading())
        first = next(batches, None)
        return Sample([first.table] if first else [], None if next(batches, None) else 1.0)
