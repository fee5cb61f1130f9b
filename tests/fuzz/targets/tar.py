"""The files in a tar archive, against tarfile."""

import io
import tarfile
from contextlib import suppress

from fuzz.harness import options_and_body, some

from headwater.sources.tar import files_in

SUMMED = 1
TOKENS = [b"ustar\0", b"L", b"x", b"5", b"00000000001\0", b"12 path=a.b\n", b"10 size=1\n", b"\x80"]


def generate(chance):
    buffer, style = (
        io.BytesIO(),
        chance.choice([tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]),
    )
    with tarfile.open(fileobj=buffer, mode="w", format=style) as archive:
        for name in some(chance, lambda: chance.choice(["a.txt", "é.cls", "d" * 90 + "/" + "n" * 40]), 3):
            member = tarfile.TarInfo(name)
            member.size = chance.choice([0, 1, 512])
            archive.addfile(member, io.BytesIO(chance.randbytes(member.size)))
        size = archive.offset
    return bytes([chance.randrange(2)]) + buffer.getvalue()[: size + 512]


def _with_sums(body):
    """So that damage to a header gets past its checksum."""
    blocks = [bytearray(body[at : at + 512]) for at in range(0, len(body), 512)]
    for block in blocks:
        if block[257:262] == b"ustar" and len(block) == 512:
            block[148:156] = b"%06o\0 " % (sum(block[:148] + block[156:]) + 8 * ord(" "))
    return b"".join(blocks)


def check(data):
    options, body = options_and_body(data)
    body, found, expected = _with_sums(body) if options & SUMMED else body, None, None
    with suppress(ValueError):
        found = list(files_in(io.BytesIO(body)))
    if found is None:
        return False  # tarfile never ends on some of those, such as one with a negative size.
    # tarfile takes a header that it cannot read for the end, so it counts only if it got there.
    with suppress(Exception), tarfile.open(fileobj=io.BytesIO(body), mode="r:", encoding="utf-8") as archive:
        files = [(it.name, archive.extractfile(it).read()) for it in archive if it.isfile()]
        expected = files if not body[archive.offset :].strip(b"\0") else None
    if expected is not None:
        for (name, content), (path, original) in zip(found, expected, strict=True):
            # tarfile adds to a name from headers that have no field for a folder, and from padding.
            assert name in path.encode(errors="surrogateescape") and content == original
    return True
