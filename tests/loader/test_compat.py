"""The private part of python-isal that loader/compat.py relies on."""

import gzip
import io

import pytest

from headwater.loader.compat import inflating

MEMBERS = gzip.compress(b"first " * 9000) + gzip.compress(b"second")


def test_members_are_inflated_into_one_buffer():
    buffer = bytearray(60_000)
    count = inflating(io.BytesIO(MEMBERS), 64).readinto(buffer)
    assert buffer[:count] == gzip.decompress(MEMBERS)


def test_a_wrong_checksum_is_noticed():
    with pytest.raises(gzip.BadGzipFile):
        inflating(io.BytesIO(MEMBERS[:-8] + bytes(8)), 64).readinto(bytearray(60_000))
