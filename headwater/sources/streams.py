"""Opens a file as a stream of bytes, or of UTF-8 text."""

import bz2
import io
import re
import shutil
import tempfile
import zipfile
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, BinaryIO, cast

import pyarrow as pa
from isal import igzip

from headwater.errors import DataError
from headwater.sources.base import InputFile
from headwater.sources.formats import workbook_refusal
from headwater.storage import Entry, open_entry
from headwater.storage.files import EntryFile, FetchedEntry

_MAGIC_BYTES, _REQUEST_BYTES = 10, 4 << 20
_MAGIC = re.compile(
    rb"(?P<gz>\x1f\x8b\x08)|(?P<bz2>BZh[1-9](1AY&SY|\x17rE8P\x90))"
    rb"|(?P<zst>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)|(?P<zip>PK(\x03\x04|\x05\x06))"
)


@lru_cache(maxsize=1024)
def _first_bytes(entry: Entry) -> bytes:
    return open_entry(entry).read(_MAGIC_BYTES)


def _compression(file: InputFile) -> str | None:
    """Told from the bytes, since S3 does not list which objects have Content-Encoding: gzip."""
    entry = file.entry
    found = _MAGIC.match(entry.data if isinstance(entry, FetchedEntry) else _first_bytes(entry))
    return found.lastgroup if found else None


def is_gzip(file: InputFile) -> bool:
    return _compression(file) == "gz"


def is_plain(file: InputFile, encoding: str) -> bool:
    """Whether the stored bytes are the text itself, so that a reader can start anywhere."""
    return encoding == "utf-8" and _compression(file) is None


def likely_text_bytes(file: InputFile) -> int:
    """Compressed text is taken to be a quarter of its size."""
    return max(file.size * (4 if _compression(file) else 1), 1)


def _buffered(file: InputFile) -> BinaryIO:
    return io.BufferedReader(open_entry(file.entry), min(file.size, _REQUEST_BYTES))


def open_bytes(file: InputFile) -> BinaryIO:
    return cast(BinaryIO, igzip.open(_buffered(file)) if is_gzip(file) else open_entry(file.entry))


def _only_member(file: InputFile) -> BinaryIO:
    try:
        archive = zipfile.ZipFile(_buffered(file))
    except zipfile.BadZipFile:
        raise DataError(f"{file.uri} is a truncated or damaged zip archive. Copy it again.") from None
    names = [
        name
        for name in archive.namelist()
        if not name.endswith(("/", ".DS_Store")) and "__MACOSX" not in PurePosixPath(name).parts
    ]
    if "xl/workbook.xml" in names:
        raise workbook_refusal(file.uri)
    if len(names) != 1:
        raise DataError(
            f"{file.uri} holds {len(names)} files {names[:5]}, and a zip archive must hold exactly one. "
            "Unpack it, and give the folder as the input."
        )
    return cast(BinaryIO, archive.open(names[0]))


def _decompressed(file: InputFile) -> BinaryIO:
    match _compression(file):
        case "bz2":
            return cast(BinaryIO, bz2.open(_buffered(file)))
        case "zst":  # Arrow's reader notices a truncated frame, and that of zstandard does not.
            return cast(BinaryIO, pa.CompressedInputStream(_buffered(file), "zstd"))
        case "zip":
            return _only_member(file)
    if file.size < _MAGIC_BYTES and file.uri.lower().endswith((".gz", ".bz2", ".zst", ".zip")):
        raise DataError(f"{file.uri} is truncated: it has only {file.size} bytes. Copy it again.")
    return open_bytes(file)


def wrong_encoding(byte: int, encoding: str) -> str:
    return (
        f"the byte 0x{byte:02x} is not {encoding} text. "
        "Set encoding to the one that the file was saved in, such as cp1252 or utf-16."
    )


class _Transcoded(io.RawIOBase):
    def __init__(self, stream: BinaryIO, encoding: str, uri: str) -> None:
        self._stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")
        self._encoding, self._uri = encoding, uri

    def read(self, size: int = -1) -> bytes:
        try:
            return cast(bytes, self._stream.read(size))
        except UnicodeError as error:
            problem = (
                wrong_encoding(error.object[error.start], self._encoding)
                if isinstance(error, UnicodeDecodeError)
                else f"{error}. Set encoding to the one that the file was saved in."
            )
            raise DataError(f"{self._uri}: {problem}") from None


def open_text(file: InputFile, encoding: str) -> BinaryIO:
    """`read(size)` gives fewer bytes only at the end."""
    stream = _decompressed(file)
    return stream if encoding == "utf-8" else cast(BinaryIO, _Transcoded(stream, encoding, file.uri))


def open_seekable(file: InputFile) -> Any:
    """For formats that are read out of order. A gzipped file is inflated first."""
    stream = open_bytes(file)
    if isinstance(stream, EntryFile):
        return stream
    inflated = tempfile.SpooledTemporaryFile(64 << 20)  # noqa: SIM115 (closed with its reader)
    shutil.copyfileobj(stream, inflated, 8 << 20)
    inflated.seek(0)
    return inflated
