import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import headwater
from headwater._util.gzip_members import gzip_member
from headwater.engine.write.deflate import TableDeflater


@given(st.lists(st.binary() | st.integers(1, 70_000).map(bytes)), st.integers(0, 9))
def test_gzip_reads_a_member_back(pieces, level):
    assert gzip.decompress(gzip_member(map(memoryview, pieces), level)) == b"".join(pieces)


def test_a_member_does_not_depend_on_where_the_compressor_lives():
    random = np.random.default_rng(0)
    text = memoryview(b"".join(b"0" + bytes(7) + random.bytes(6) for _ in range(1_000)))
    members, ballast = set(), []
    for _ in range(20_000):
        members.add(gzip_member([text], 1))
        ballast.append(np.empty(90_000, np.uint8))  # Moves the next compressor.
    assert len(members) == 1


def _frames(records):
    return b"".join(len(it).to_bytes(8, "little") + b"head" + it + b"tail" for it in records)


def _example(cells):
    def field(content):
        size = len(content)
        return b"\n" + bytes([size] if size < 128 else [size & 127 | 128, size >> 7 & 127]) + content

    return field(b"".join(field(b"column-%d" % index + cell) for index, cell in enumerate(cells)))


_CELLS = (
    st.sampled_from([b"", b"a", b"b" * 30, b"c" + b"b" * 29, bytes(range(200)), bytes(700)]) | st.binary()
)
_RECORDS = st.lists(st.lists(_CELLS, max_size=8).map(_example) | st.binary(max_size=400), min_size=1)


@given(_RECORDS, _RECORDS, st.integers(1, 40))
def test_gzip_reads_back_any_frames_that_were_deflated_as_a_table(sample, records, times):
    pieces = [_frames(records * times), _frames(sample)]
    member = TableDeflater(memoryview(_frames(sample))).member(map(memoryview, pieces))
    assert gzip.decompress(member) == b"".join(pieces)


@pytest.mark.parametrize("columns", [1, 40, 1023, 1024, 1025, 4000])
def test_tables_of_any_width_are_deflated_whole(columns):
    values = np.random.default_rng(0).integers(0, 3, (200_000 // columns // 8 + 3, columns))
    frames = memoryview(_frames(_example([b"%d" % it for it in row]) for row in values))
    assert gzip.decompress(TableDeflater(frames).member([frames])) == frames


def _shard_sizes(table, root, **options):
    dataset = headwater.ingest(table, root, **options)
    stored = [Path(dataset.uri, it.path).read_bytes() for it in dataset.manifest.shards]
    return sum(map(len, stored)), sum(len(gzip.compress(gzip.decompress(it), 6)) for it in stored)


def test_a_table_is_stored_about_as_small_as_gzip_would(tmp_path):
    random = np.random.default_rng(0)
    table = pa.table({f"measurement_{it}": random.zipf(1.5, 20_000) % 1000 for it in range(15)})
    ours, gzips = _shard_sizes(table, tmp_path)
    assert ours < 1.1 * gzips


def test_prose_is_left_to_the_general_compressor(tmp_path):
    random = np.random.default_rng(0)
    words = [random.bytes(4).hex() for _ in range(200)]
    table = pa.table({"text": [" ".join(random.choice(words, 100)) for _ in range(2_000)]})
    ours, gzips = _shard_sizes(table, tmp_path)
    assert ours < 1.3 * gzips
