"""Reads the tables that list images or audio files, with their classes and any other columns."""

import posixpath
import re
import sys
from collections.abc import Iterator, Sequence

import pyarrow as pa

from headwater import storage
from headwater._util.digests import digest
from headwater._util.parallel import ordered_map
from headwater.engine.resolve.labelling import Listed, without_markers
from headwater.errors import DataError, RowError, UsageError, naming, suggest
from headwater.options.config import IngestConfig
from headwater.sources import formats
from headwater.sources.arrow_streams import fit_for_ipc
from headwater.sources.base import InputFile, Piece, Reading
from headwater.sources.labelled import Row, Spill
from headwater.sources.reshape import with_partitions
from headwater.storage import Entry

_BLOCK_ROWS = 1024
_FRACTION = re.compile(r"\s*[-+]?\d*[.,]\d*[1-9]\d*\s*")

Place = tuple[InputFile, int]  # A table, and a row's number.


def listed_files(
    tables: Sequence[InputFile], format_name: str, column: str, root: str, config: IngestConfig
) -> tuple[Listed, list[InputFile]]:
    """The files that the tables name in `column`, in the order of their rows, and the table of each."""
    wanted: dict[tuple[str, str | None], Place] = {}
    labels, rows, spill = [], [], Spill()
    for table in tables:
        for number, (path, label, row) in enumerate(_rows(table, format_name, column, config, spill), 1):
            place = table, number
            uri = _locate(path, root, place)
            if (first := wanted.setdefault((uri, table.split), place)) is not place:
                raise DataError(f"{_named(place)}: {path} is listed twice. See {_named(first)}.")
            if label and not config.labels and _FRACTION.fullmatch(label):
                raise DataError(
                    f"{_named(place)}: {label} in {config.label_column!r} looks like a measure, not a class. "
                    "Leave out label_column, and the column is kept as it is. Or list the classes in labels."
                )
            labels.append(sys.intern(label) if label else None)
            rows.append(row)
    if not wanted:
        raise DataError(f"{config.input} lists no files.")
    labels = without_markers(labels, config)

    def find(key: tuple[str, str | None]) -> Entry:
        if not (entry := storage.store_for(uri := key[0]).stat(uri)):
            raise DataError(
                f"{_named(wanted[key])}: there is no file {uri}. Paths start from the table's folder."
            )
        return entry

    requests, inside = storage.requests_at_once(*(uri for uri, _ in wanted)), storage.join(root, "")
    entries = list(ordered_map(find, wanted, requests))
    paths, splits = [uri.removeprefix(inside) for uri, _ in wanted], [it for _, it in wanted]
    return Listed(entries, paths, splits, labels, rows), [table for table, _ in wanted.values()]


def _named(place: Place) -> str:
    return f"{place[0].uri}, row {place[1]}"


def _rows(
    file: InputFile, format_name: str, column: str, config: IngestConfig, spill: Spill
) -> Iterator[tuple[str | None, str | None, Row]]:
    # These options apply once a row has joined its file.
    own = config.model_copy(update={"rejects": 0, "select": [], "drop": [], "rename": {}})
    source, reading = formats.create(format_name, own), Reading()
    origin, label = digest([file.path, file.fingerprint]), config.label_column
    replaced = {column, label} if label in ("label", "label_name") else {column}
    with naming(f"the list of files in {file.uri}"):
        try:
            for table, _ in source.read(Piece(file), reading):
                table = with_partitions(table, file, source)
                paths, labels = (_texts(table, name, file) for name in (column, label))
                others = table.select([at for at, it in enumerate(table.schema.names) if it not in replaced])
                yield from zip(paths, labels, _in_blocks(others, len(table), origin, spill), strict=True)
        except RowError as error:
            raise error.located("row" if reading.lines is None else "line", 0) from None


def _texts(table: pa.Table, name: str | None, file: InputFile) -> list[str | None]:
    if name and name not in table.column_names:
        raise UsageError(f"{file.uri} has no column {name!r}. {suggest(name, table.column_names)}")
    if name and pa.types.is_nested(table[name].type):
        raise UsageError(
            f"{file.uri}: {name!r} holds several values in a row, so it is no path and no class. "
            "Name another column. Without label_column, every column is kept as it is."
        )
    return table[name].cast("string").to_pylist() if name else [None] * len(table)


def _in_blocks(table: pa.Table, rows: int, origin: str, spill: Spill) -> Iterator[Row]:
    for start in range(0, rows, _BLOCK_ROWS):
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
            writer.write_table(fit_for_ipc(table.slice(start, _BLOCK_ROWS).combine_chunks()))
        block = spill.add(sink.getvalue())
        yield from (Row(block, number, origin) for number in range(min(_BLOCK_ROWS, rows - start)))


def _locate(path: str | None, root: str, place: Place) -> str:
    table = place[0].uri
    if not path or "\0" in path:
        raise DataError(f"{_named(place)}: the file's path is missing.")
    if path.startswith("/") or "://" in path:
        uri = storage.normalize(path)
        if storage.store_for(table).remote and not storage.store_for(uri).remote:
            raise DataError(f"{_named(place)}: a table in a bucket cannot name the local file {path}.")
        return uri
    folder = posixpath.dirname(table.removeprefix(storage.join(root, "")))
    within = posixpath.normpath(posixpath.join(folder, path))
    if within.partition("/")[0] == "..":
        raise DataError(
            f"{_named(place)}: {path} lies outside {root}. Give a folder that holds both the table and its "
            "files as the input, and the table as the pattern."
        )
    return storage.join(root, within)
