"""Opens a file as a stream of bytes, or of UTF-8 text."""

import io
from functools import lru_cache
from typing import BinaryIO, cast

import pyarrow as pa
from isal import igzip

from headwater.sources.base import InputFile
from headwater.storage import Entry, open_entry
from headwater.storage.files import FetchedEntry

_GZIP_MAGIC, _REQUEST_BYTES = b"\x1f\x8b\x08", 4 << 20


@lru_cache(maxsize=1024)
def _first_bytes(entry: Entry) -> bytes:
    return open_entry(entry).read(len(_GZIP_MAGIC))


def is_gzip(file: InputFile) -> bool:
    """Told from the bytes, since S3 does not list which objects have Content-Encoding: gzip."""
    entry = file.entry
    return (entry.data if isinstance(entry, FetchedEntry) else _first_bytes(entry)).startswith(_GZIP_MAGIC)


def is_plain(file: InputFile, encoding: str) -> bool:
    """Whether the stored bytes are the text itself, so that a reader can start anywhere."""
    return encoding == "utf-8" and not is_gzip(file)


def open_bytes(file: InputFile) -> BinaryIO:
    stream = open_entry(file.entry)
    if is_gzip(file):
        return cast(BinaryIO, igzip.open(io.BufferedReader(stream, min(file.size, _REQUEST_BYTES))))
    return cast(BinaryIO, stream)


def open_text(file: InputFile, encoding: str) -> BinaryIO:
    stream = open_bytes(file)
    if encoding != "utf-8":
        return pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")
    return stream
