"""Gzip members. A shard is several of them back to back, which every TFRecord reader accepts."""

import struct
import zlib
from collections.abc import Iterable
from itertools import chain
from typing import Any

from isal import isal_zlib

INCOMPRESSIBLE = 0.9  # Above this share, as with embeddings, gzip saves little and triples the time to load.
_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_STORED_BYTES = 16
SAMPLE_BYTES = 64 << 10


def gzip_member(pieces: Iterable[memoryview], level: int) -> bytes:
    """Levels 1 to 3 are ISA-L's fast ones, and the rest are zlib's. Pieces may share a buffer."""
    pieces = iter(pieces)
    first = next(pieces, memoryview(b""))
    # Starting with no history, ISA-L hashes its own address, and one member in thousands comes out
    # differently. So the first bytes are stored as they are, and handed to it as history.
    head = bytes(first[:_STORED_BYTES])
    library: Any = isal_zlib if head and 1 <= level <= 3 else zlib
    compressor = library.compressobj(level, zlib.DEFLATED, -zlib.MAX_WBITS, zdict=head)
    parts = [struct.pack("<BHH", 0, len(head), len(head) ^ 0xFFFF), head]
    crc, size = isal_zlib.crc32(head), len(head)
    for piece in chain([first[len(head) :]], pieces):
        parts.append(compressor.compress(piece))
        crc, size = isal_zlib.crc32(piece, crc), size + len(piece)
    return around([*parts, compressor.flush()], crc, size)


def around(deflated: Iterable[bytes], crc: int, size: int) -> bytes:
    """A member, from deflated data and the checksum and size of what that holds."""
    return b"".join([_HEADER, *deflated, struct.pack("<II", crc, size & 0xFFFFFFFF)])


def compressed_share(pieces: Iterable[memoryview]) -> float:
    """An estimate of the size of data like this after gzip, as a share of its size now."""
    sample = [piece[:SAMPLE_BYTES] for piece in pieces]
    return min(len(gzip_member(sample, 1)) / max(sum(map(len, sample)), 1), 1.0)
