"""What images and audio share: each file is one row, with its bytes, its class and its table's columns."""

import re
import unicodedata
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, groupby
from typing import Any, ClassVar

import pyarrow as pa

from headwater._util.limits import MAX_RECORD_BYTES
from headwater.errors import DataError, RowError
from headwater.kernels.buffers import Strings
from headwater.sources.base import OPTIONAL, Batch, InputFile, Piece, Reading, Source
from headwater.sources.labelled import label_of, row_of
from headwater.storage import Entry, store_for
from headwater.storage.files import FetchedEntry

_BATCH_BYTES = 4 << 20
_WHOLE_FLOAT = re.compile(r"^(-?\d+)\.0$")  # As pandas writes integers once one of them is missing.
_LABEL_FIELDS = (
    pa.field("label", pa.int64(), metadata={OPTIONAL: b""}),
    pa.field("label_name", pa.string(), metadata={OPTIONAL: b""}),
)

Description = tuple[Any, ...] | Exception  # A value for each of a source's `facts`, or why there are none.


def attempt(describe: Callable[[bytes], tuple[Any, ...]], data: bytes) -> Description:
    try:
        return describe(data)
    except Exception as error:  # Decoders raise errors of many classes.
        return error.with_traceback(None)


class MediaSource(Source):
    one_row_per_file = True
    missing = "empty"
    feature: ClassVar[str]  # That holds the bytes.
    noun: ClassVar[str]
    facts: ClassVar[dict[str, pa.DataType]]
    _numbers: dict[str | None, int]

    @abstractmethod
    def describe(self, contents: list[bytes], joined: Strings) -> list[Description]:
        """Of each file. Both arguments hold the same bytes."""

    def prepare(self, job: Any) -> None:
        self._numbers = {name: number for number, name in enumerate(job.labels)}
        spellings: dict[str, str] = {}
        for name in () if self.config.labels else job.labels:
            plain = _WHOLE_FLOAT.sub(r"\1", unicodedata.normalize("NFC", name.strip()))
            if (twin := spellings.setdefault(plain, name)) != name:
                raise DataError(
                    f"The classes {twin!a} and {name!a} differ only in spaces, in a final .0 or in how an "
                    "accent is stored. Spell them alike, or list all classes in labels to keep them apart."
                )

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        readings: list[Reading] = []
        yield from self._batches([piece.file], readings)
        reading.set_aside += readings[0].set_aside

    def read_many(self, pieces: Iterator[Piece], readings: list[Reading]) -> Iterator[Batch]:
        files, size = [], 0
        for piece in pieces:
            files.append(file := piece.file)
            if (size := size + file.entry.size) >= _BATCH_BYTES:
                yield from self._batches(files, readings)
                files, size = [], 0
        yield from self._batches(files, readings)

    def _batches(self, files: list[InputFile], readings: list[Reading]) -> Iterator[Batch]:
        contents = [_content(it.entry) for it in files]
        described = self.describe(contents, joined := Strings.joined(contents))
        are_good = [type(it) is tuple for it in described]
        good = Reading(rows=1)  # Shared: with one each, the garbage collector takes an eighth of the time.
        if all(are_good):
            readings += [good] * len(files)
        else:
            for file, it in zip(files, described, strict=True):
                readings.append(reading := good if isinstance(it, tuple) else Reading())
                if reading is not good:
                    self.set_aside(reading, RowError(file.uri, 0, None, self._problem(file, it)), file.path)
            files, described = list(compress(files, are_good)), list(compress(described, are_good))
            joined = Strings.joined(list(compress(contents, are_good)))
        if not files:
            return
        table, start = self._table(files, joined, described), 0
        for block, members in groupby(map(row_of, files), lambda row: row.block if row else None):
            rows = list(members)
            own, start = table.slice(start, len(rows)), start + len(rows)
            if block:
                cells = pa.ipc.open_stream(bytes(block)).read_all()
                own = self._with_cells(own, cells, [row and row.number for row in rows])
            yield Batch(own)

    def _problem(self, file: InputFile, error: Description) -> str:
        if file.size > MAX_RECORD_BYTES:
            return f"the {self.noun} is over the limit of {MAX_RECORD_BYTES >> 20} MB."
        return f"not a whole {self.noun}: {error}. Replace or remove the file, or set rejects."

    def _table(self, files: list[InputFile], joined: Strings, described: Sequence[Any]) -> pa.Table:
        own = [(self.feature, pa.large_binary()), *self.facts.items(), ("path", pa.string())]
        schema, labels = pa.schema([*own, *_LABEL_FIELDS]), list(map(label_of, files))
        paths = [it.path.encode(errors="backslashreplace") for it in files]
        columns = [*zip(*described, strict=True), paths, list(map(self._numbers.get, labels)), labels]
        arrays = [pa.array(it, kind) for it, kind in zip(columns, schema.types[1:], strict=True)]
        return pa.Table.from_arrays([joined.to_arrow(), *arrays], schema=schema)

    def _with_cells(self, table: pa.Table, block: pa.Table, numbers: list[Any]) -> pa.Table:
        if not self.config.label_column:
            table = table.drop([it.name for it in _LABEL_FIELDS])
        taken = set(table.schema.names)
        for field, column in zip(block.schema, block.columns, strict=True):
            name = field.name
            while name in taken or (name != field.name and name in block.schema.names):
                name = f"table_{name}"
            taken.add(name)
            is_run = numbers[-1] - numbers[0] + 1 == len(numbers)
            cells = column.slice(numbers[0], len(numbers)) if is_run else column.take(numbers)
            table = table.append_column(field.with_name(name), cells)
        return table


def _content(entry: Entry) -> bytes:
    """Nothing of a file that is too large, so that no format takes it."""
    if entry.size > MAX_RECORD_BYTES:
        return b""
    return entry.data if isinstance(entry, FetchedEntry) else store_for(entry.uri).read(entry, 0, entry.size)
