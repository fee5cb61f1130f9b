"""A tar archive's files, in order. `tarfile` takes longer over a header than all later stages take for it."""

import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from headwater._util.limits import MAX_RECORD_BYTES

_BLOCK = 512
_END = bytes(_BLOCK)
_FILES, _LONG_NAME, _EXTENDED, _WITHOUT_DATA = b"0\x007", ord("L"), ord("x"), b"5g"
_SPACES = b" " * 8  # What the checksum's own field counts for.
_ATTRIBUTE = re.compile(rb"(\d{1,9}) ([^=]+)=")
_DAMAGED = "it is damaged, or is not a tar archive."


def files_in(stream: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """Each name and content. It reads on past an end marker, since archives can be joined with cat."""
    extended: dict[bytes, bytes] = {}
    has_ended = False
    while header := stream.read(_BLOCK):
        if has_ended := header == _END:
            continue
        try:
            stated, size = (
                int(header[148:156].rstrip(b" \0"), 8),
                int(header[124:136].rstrip(b" \0") or b"0", 8),
            )
        except ValueError:
            stated = size = -1
        if len(header) < _BLOCK or size < 0 or stated != _checksum(header):
            raise ValueError(_DAMAGED)
        kind, name = header[156], header[:100].partition(b"\0")[0]
        if header[345] and header[257:263] == b"ustar\0":
            name = header[345:500].partition(b"\0")[0] + b"/" + name
        if extended and kind not in (_LONG_NAME, _EXTENDED):
            name, size = extended.pop(b"path", name), int(extended.pop(b"size", size))
        if not 0 <= size <= MAX_RECORD_BYTES:
            raise ValueError(f"{_shown(name)} is over the limit of {MAX_RECORD_BYTES >> 20} MB for a record.")
        data = stream.read(size)
        if len(data) + len(stream.read(-size % _BLOCK)) < size + -size % _BLOCK:
            break
        if kind in (_EXTENDED, _LONG_NAME):
            told = dict(_attributes(data)) if kind == _EXTENDED else {b"path": data.partition(b"\0")[0]}
            if any(extended.setdefault(key, it) != it for key, it in told.items()):
                raise ValueError(_DAMAGED)  # Programs differ on which of two names counts.
        elif kind in _FILES and not extended:
            yield name, data
        elif kind not in _WITHOUT_DATA:
            raise ValueError(
                f"{_shown(name)} is a link or a special file. Pack it again with plain files, as "
                "tar --dereference --hard-dereference does."
            )
    if not has_ended:
        raise ValueError("it has no end marker, so it is cut short. Copy it again.")


def _attributes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Those of an extended header that matter here. Each states its length, as a value may hold anything."""
    at = 0
    while at < len(data) and data[at]:
        found = _ATTRIBUTE.match(data, at)
        if not found or (at := at + int(found[1])) <= found.end() or data[at - 1 : at] != b"\n":
            raise ValueError(_DAMAGED)
        if found[2] in (b"path", b"size") or found[2].startswith(b"GNU.sparse."):
            yield found[2], data[found.end() : at - 1]


def _checksum(header: bytes) -> int:
    """The sum of its bytes. Adler-32 holds that of up to 256, and takes a tenth of the time of `sum`."""
    first = zlib.adler32(header[:148] + _SPACES + header[156:256], 0)
    return (first & 0xFFFF) + (zlib.adler32(header[256:], 0) & 0xFFFF)


def _shown(name: bytes) -> str:
    return name.decode(errors="backslashreplace")
