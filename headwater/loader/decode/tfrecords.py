"""Reads the records of a TFRecord file, and checks their checksums."""

import gzip
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from isal import igzip, isal_zlib

from headwater._util.limits import MAX_RECORD_BYTES
from headwater.errors import RowError
from headwater.kernels import unframe
from headwater.kernels.frames import HEADER, OVERHEAD
from headwater.loader.decode.index import Payloads
from headwater.storage import Entry, open_entry

BLOCK_BYTES, _BLOCK_ROWS, _REQUEST_BYTES = 4 << 20, 1 << 15, 8 << 20
GZIP_ERRORS: tuple[Any, ...] = (EOFError, gzip.BadGzipFile, isal_zlib.error)
_MEND = "Copy or write the file again."
_PROBLEMS = {
    unframe.INCOMPLETE: f"the file ends in the middle of this record. {_MEND}",
    unframe.BAD_LENGTH: "the checksum of the record's length is wrong. The file is damaged, or not TFRecord.",
    unframe.BAD_PAYLOAD: f"the checksum of the record's data is wrong. {_MEND}",
    unframe.TOO_LARGE: f"the record is over the limit of {MAX_RECORD_BYTES >> 20} MB.",
}


def scan_records(block: bytes, at: int) -> tuple[Payloads, int, int]:
    data = np.frombuffer(block, np.uint8)
    starts, stops = np.empty((2, min(_BLOCK_ROWS, len(block) // OVERHEAD + 1)), np.int64)
    rows, at, outcome = unframe.scan_frames(data, at, MAX_RECORD_BYTES, starts, stops)
    return Payloads(data, starts[:rows], stops[:rows]), at, outcome


def is_gzip(head: bytes) -> bool:
    """A plain file's first length may start as gzip does, but then its checksum is right."""
    is_frame = len(head) >= HEADER and scan_records(head[:HEADER], 0)[2] != unframe.BAD_LENGTH
    return head.startswith(b"\x1f\x8b") and not is_frame


def open_records(file: Entry) -> Any:
    stream = io.BufferedReader(open_entry(file), max(min(file.size, _REQUEST_BYTES), HEADER))
    return igzip.open(stream) if is_gzip(stream.peek(HEADER)) else stream


def read_payloads(file: Entry, block_bytes: int = BLOCK_BYTES) -> Iterator[tuple[int, Payloads]]:
    """The file's verified records, some megabytes at a time, each time with the count of those before."""
    yield from payloads_in(open_records(file), file.uri, 0, block_bytes)


def payloads_in(
    stream: Any, uri: str, passed: int = 0, block_bytes: int = BLOCK_BYTES
) -> Iterator[tuple[int, Payloads]]:
    """`stream` gives frames, and has `passed` records of the file before it."""
    rest = b""
    while True:
        awaited = int.from_bytes(rest[:8], "little") + OVERHEAD - len(rest) if len(rest) >= HEADER else 0
        try:
            more = stream.read(max(block_bytes, awaited))
        except GZIP_ERRORS as error:
            problem = f"the gzip stream is damaged or cut short, here or further on ({error}). {_MEND}"
            raise RowError(uri, passed, None, problem) from None
        if not more and not rest:
            return
        block, at, outcome = rest + more if rest else more, 0, unframe.FULL
        while outcome == unframe.FULL:
            payloads, at, outcome = scan_records(block, at)
            if len(payloads.starts):
                yield passed, payloads
                passed += len(payloads.starts)
        if outcome != unframe.INCOMPLETE or not more:
            raise RowError(uri, passed, None, _PROBLEMS[outcome])
        rest = bytes(block[at:])
