"""Finds the Delta, Iceberg or Hudi table that a file belongs to. Only its log says which rows still count."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from headwater import storage
from headwater._util.parallel import ordered_map
from headwater.errors import DataError
from headwater.options.config import IngestConfig
from headwater.sources import formats
from headwater.storage import Entry
from headwater.storage.base import AccessDeniedError

_UUID = "[0-9a-f-]{36}"
# For each format, the folder that it keeps beside its data, and the files there that give it away.
_SIGNS = {
    "_delta_log": ("Delta Lake", re.compile(r"\d+\..+|_last_checkpoint")),
    ".hoodie": ("Hudi", re.compile(r"hoodie\.properties|\d+\.(\w*commit|inflight).*")),
    "metadata": (
        "Iceberg",
        re.compile(
            rf"(v?\d+(-[\w-]+)?|{_UUID})(\.gz)?\.metadata\.json(\.gz)?|version-hint\.text"
            rf"|snap-\d+-.+\.avro|{_UUID}-m\d+\.avro"
        ),
    ),
}
_READABLE = {"Delta Lake": "delta", "Iceberg": "iceberg"}
_DATA_FORMATS = ("parquet", "orc", "avro", None)  # Trino gives data files no suffix.
_NAMES_SEEN = 500  # Fewer names than one page of a listing holds.


class Table(NamedTuple):
    format: str
    uri: str

    def refusal(self) -> DataError:
        article = "an" if self.format[0] == "I" else "a"
        remedy = (
            "Give that folder itself as the input, with no pattern, input_split or format. Choose rows with "
            "where or span_column."
            if self.format in _READABLE
            else "Headwater cannot read its log. Export its current rows to Parquet in another folder, or "
            "load them as an Arrow table and pass that to headwater.ingest."
        )
        return DataError(
            f"{self.uri or '/'} is {article} {self.format} table, whose data files also hold deleted and "
            f"overwritten rows. {remedy}"
        )


def table_format(config: IngestConfig) -> str | None:
    """The format of the table that the input names as a whole, if Headwater reads it."""
    uri = config.input
    if config.format:
        return config.format if formats.traits(config.format).snapshots else None
    if uri.startswith("iceberg://") or (uri.endswith(".metadata.json") and uri.split("/")[-2] == "metadata"):
        return "iceberg"
    if config.pattern or config.input_split or config.is_python_data:
        return None
    places = [f"{uri}/{name}/" for name in _SIGNS]
    found = ordered_map(_probe, places, storage.requests_at_once(uri))
    table = next(filter(None, list(found)), None)  # Delta and Hudi tables can carry Iceberg's metadata too.
    return _READABLE.get(table.format) if table else None


class TableFinder:
    """`entries` are all files whose URIs start with `prefix`, so that the store need not be asked again."""

    def __init__(self, entries: Sequence[Entry] = (), prefix: str | None = None) -> None:
        self._prefix = prefix
        self._found = set(filter(None, map(_table_shown_by, entries)))
        self._asked: set[str] = set()

    def holding(self, files: Iterable[Entry]) -> Table | None:
        """The table that has one of the files among its data."""
        uris = [it.uri for it in files if formats.format_of(it.uri) in _DATA_FORMATS]
        if uris and uris[0].startswith("/"):
            uris += map(os.path.realpath, filter(os.path.islink, uris))
        return self.around({uri.rpartition("/")[0] for uri in uris})

    def refuse_any(self, files: Iterable[Entry]) -> None:
        if table := self.holding(files):
            raise table.refusal()

    def around(self, folders: set[str]) -> Table | None:
        """The table that is one of the folders, or lies above one."""
        folders = folders | {os.path.realpath(it) for it in folders if it.startswith("/")}
        above = {parent for folder in folders for parent in _with_parents(folder)}
        unseen = {
            it for it in above - self._asked if not (self._prefix and f"{it}/".startswith(self._prefix))
        }
        if unseen and not any(it.uri in above for it in self._found):
            places = [f"{folder}/{name}/" for folder in sorted(unseen) for name in _SIGNS]
            requests = storage.requests_at_once(places[0])
            self._found.update(filter(None, ordered_map(_probe, places, requests)))
            self._asked |= unseen
        found = [it for it in self._found if it.uri in above]
        # Delta and Hudi tables can carry Iceberg's metadata too, and the outermost table owns the rest.
        return min(found, key=lambda it: (len(it.uri), it.format), default=None)


def _with_parents(folder: str) -> Iterator[str]:
    while not folder.endswith(":/"):
        yield folder
        if not folder:
            return
        folder = folder.rpartition("/")[0]


def _table_shown_by(entry: Entry) -> Table | None:
    *table, folder, name = entry.uri.rsplit("/", 2)
    if folder in _SIGNS and _SIGNS[folder][1].fullmatch(name):
        return Table(_SIGNS[folder][0], table[0])
    return None


def _probe(prefix: str) -> Table | None:
    """Users may often read a folder and not its parents, which are then taken to be no table."""
    if prefix.startswith("/") and not os.access(prefix, os.R_OK | os.X_OK):
        return None
    try:
        names = islice(storage.store_for(prefix).list(prefix, 0), _NAMES_SEEN)
        return next(filter(None, map(_table_shown_by, names)), None)
    except AccessDeniedError:
        return None
