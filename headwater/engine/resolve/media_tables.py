"""Reads the tables that list images or audio files, with their classes and any other columns."""

import posixpath
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from headwater import storage
from headwater._util.digests import digest
from headwater._util.parallel import ordered_map
from headwater.engine.resolve.labelling import Listed
from headwater.errors import DataError, HeadwaterError, RowError, UsageError, suggest
from headwater.options.config import IngestConfig
from headwater.sources import formats
from headwater.sources.arrow_streams import fit_for_ipc
from headwater.sources.base import InputFile, Piece, Reading
from headwater.sources.labelled import Row
from headwater.sources.reshape import with_partitions

_REMOTE_REQUESTS, _BLOCK_ROWS = 16, 1024
_FRACTION = re.compile(r"\s*[-+]?\d*[.,]\d*[1-9]\d*\s*")


def listed_files(
    tables: Sequence[InputFile], format_name: str, column: str, root: str, config: IngestConfig
) -> list[Listed]:
    """The files that the tables name in `column`, in the order of their rows."""
    wanted: dict[tuple[str, str | None], tuple[str, str | None, Row]] = {}
    for table in tables:
        for number, (path, label, row) in enumerate(_rows(table, format_name, column, config), 1):
            place = f"{table.uri}, row {number}"
            uri = _locate(path, table.uri, root, place)
            if (uri, table.split) in wanted:
                raise DataError(f"{place}: {path} is listed twice. See {wanted[uri, table.split][0]}.")
            if label and not config.labels and _FRACTION.fullmatch(label):
                raise DataError(
                    f"{place}: {label} in {config.label_column!r} looks like a measure, not a class. Leave "
                    "out label_column, and the column is kept as it is. Or list the classes in labels."
                )
            wanted[uri, table.split] = place, label or None, row
    if not wanted:
        raise DataError(f"{config.input} lists no files.")

    def find(key: tuple[str, str | None]) -> Listed:
        (uri, split), (place, label, row) = key, wanted[key]
        if not (entry := storage.store_for(uri).stat(uri)):
            raise DataError(f"{place}: there is no file {uri}. Paths start from the table's folder.")
        return Listed(entry, uri.removeprefix(storage.join(root, "")), split, label, row)

    is_remote = any(storage.store_for(uri).remote for uri, _ in wanted)
    return list(ordered_map(find, wanted, _REMOTE_REQUESTS if is_remote else 1))


def _rows(
    file: InputFile, format_name: str, column: str, config: IngestConfig
) -> Iterator[tuple[str | None, str | None, Row]]:
    # These options apply once a row has joined its file.
    own = config.model_copy(update={"rejects": 0, "select": [], "drop": [], "rename": {}})
    source, reading = formats.create(format_name, own), Reading()
    origin, label = digest([file.path, file.fingerprint]), config.label_column
    replaced = {column, label} if label in ("label", "label_name") else {column}
    try:
        for table, _ in source.read(Piece(file), reading):
            table = with_partitions(table, file, source)
            paths, labels = (_texts(table, name, file) for name in (column, label))
            others = table.select([at for at, it in enumerate(table.schema.names) if it not in replaced])
            yield from zip(paths, labels, _in_blocks(others, len(table), origin), strict=True)
    except RowError as error:
        raise error.located("row" if reading.lines is None else "line", 0) from None
    except HeadwaterError:
        raise
    except Exception as error:
        raise DataError(f"Cannot read the list of files in {file.uri}: {error}") from error


def _texts(table: pa.Table, name: str | None, file: InputFile) -> list[str | None]:
    if name and name not in table.column_names:
        raise UsageError(f"{file.uri} has no column {name!r}. {suggest(name, table.column_names)}")
    return table[name].cast("string").to_pylist() if name else [None] * len(table)


def _in_blocks(table: pa.Table, rows: int, origin: str) -> Iterator[Row]:
    for start in range(0, rows, _BLOCK_ROWS):
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
            writer.write_table(fit_for_ipc(table.slice(start, _BLOCK_ROWS).combine_chunks()))
        block = sink.getvalue().to_pybytes()
        yield from (Row(block, number, origin) for number in range(min(_BLOCK_ROWS, rows - start)))


def _locate(path: str | None, table: str, root: str, place: str) -> str:
    if not path or "\0" in path:
        raise DataError(f"{place}: the file's path is missing.")
    if path.startswith("/") or "://" in path:
        uri = storage.normalize(path)
        if storage.store_for(table).remote and not storage.store_for(uri).remote:
            raise DataError(f"{place}: a table in a bucket cannot name the local file {path}.")
        return uri
    folder = posixpath.dirname(table.removeprefix(storage.join(root, "")))
    within = posixpath.normpath(posixpath.join(folder, path))
    if within.partition("/")[0] == "..":
        raise DataError(
            f"{place}: {path} lies outside {root}. Give a folder that holds both the table and its files "
            "as the input, and the table as the pattern."
        )
    return storage.join(root, within)
