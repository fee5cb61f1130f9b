"""TFRecord files that protobuf's own library wrote, or that use the wire format's rarer spellings."""

import gzip
import random
from itertools import count

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

import headwater
from headwater.loader.decode.columns import ColumnDecoder
from headwater.loader.decode.examples import Fault
from headwater.loader.decode.pool import Pool

_FOLDERS = count()


def field(number, content):
    size, prefix = len(content), b""
    while size > 127:
        size, prefix = size >> 7, prefix + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + prefix + bytes([size]) + content


def entry(name, feature):
    return field(1, field(1, name) + field(2, feature))


def example(**features):
    message = oracles.Example()
    for name, (kind, values) in features.items():
        getattr(message.features.feature[name], kind).value.extend(values)
        getattr(message.features.feature[name], kind).SetInParent()
    return message.SerializeToString()


def number(n):
    return example(n=("int64_list", [n]))


def write(folder, records, name="data.tfrecord", pack=bytes):
    (path := folder / name).parent.mkdir(exist_ok=True)
    path.write_bytes(pack(oracles.framed(records)))
    return path


def check_against_protobuf(path, records):
    found = [row for it in headwater.batches(path, shuffle=False, format="arrow") for row in it.to_pylist()]
    assert len(found) == len(records)
    for row, record in zip(found, records, strict=True):
        expected = oracles.parse(record)
        assert set(expected) <= set(row)
        for name, value in row.items():
            assert (value if isinstance(value, list) else [value] * (value is not None)) == (
                expected.get(name) or []
            )


VALUES = {
    "int64_list": st.integers(-(2**63), 2**63 - 1),
    "float_list": st.floats(width=32, allow_nan=False),
    "bytes_list": st.binary(max_size=150),
}


@given(st.data(), st.dictionaries(st.text("abé", max_size=20), st.sampled_from(list(VALUES)), min_size=1))
def test_values_are_those_that_protobuf_reads(tmp_path, data, kinds):
    lists = {name: st.tuples(st.just(it), st.lists(VALUES[it], max_size=4)) for name, it in kinds.items()}
    rows = [data.draw(st.fixed_dictionaries(lists))]
    rows += data.draw(st.lists(st.fixed_dictionaries({}, optional=lists), max_size=4))
    records = [example(**it) for it in rows]
    check_against_protobuf(write(tmp_path / str(next(_FOLDERS)), records), records)


def test_rare_spellings(tmp_path):
    packed, unpacked = field(3, field(1, b"\x01\x82\x01")), field(3, b"\x08\x05\x08\x86\x01")
    records = [
        field(1, entry(b"v", unpacked) + entry(b"f", field(2, b"\x0d\0\0\x80\x3f"))),
        field(1, entry(b"v", packed) + entry(b"v", unpacked)),
        field(1, entry(b"v", packed + unpacked)),
        field(1, entry(b"v", field(1, field(1, b"replaced")) + packed)),
        field(1, field(1, field(2, packed) + field(1, b"v"))),
        field(1, entry(b"f", b"")) + field(1, entry(b"v", packed)),
        b"",
    ]
    check_against_protobuf(write(tmp_path, records), records)


@pytest.mark.parametrize("varints", [b"\x80", b"\xff" * 9 + b"\x02", b"\x80" * 30 + b"\x01"])
def test_a_broken_record_is_named_with_or_without_a_scan(tmp_path, convert, varints):
    records = [number(1), field(1, entry(b"n", field(3, field(1, varints))))]
    with pytest.raises(headwater.DataError, match="data.tfrecord, record 2: .*not a well-formed"):
        headwater.batches(write(tmp_path, records))
    with pytest.raises(headwater.DataError, match="record 2, column 'n': .*not a well-formed"):
        holding(convert, records).to_arrow()


def holding(convert, records):
    """A dataset of the feature `n`, whose shard is replaced along with its entry in the manifest."""
    dataset = convert("n\n" + "1\n" * len(records))
    (shard,) = dataset.manifest.shards
    with open(dataset.files("all")[0], "wb") as file:
        size = file.write(gzip.compress(oracles.framed(records)))
    dataset.manifest.shards[0] = shard.model_copy(update={"size": size, "members": []})
    return dataset


def test_records_that_contradict_the_manifest(convert):
    with pytest.raises(headwater.DataError, match="record 1, column 'n': the feature should be int64"):
        holding(convert, [example(n=("float_list", [1]))]).to_arrow()
    with pytest.raises(headwater.DataError, match="A row has [02] values of 'n'"):
        list(
            holding(convert, [example(n=("int64_list", [])), example(n=("int64_list", [1, 2]))]).batches(
                "all"
            )
        )


def test_folders_patterns_and_lists(tmp_path):
    folder = tmp_path / "Split-train"
    first = write(folder, [number(0), number(1)], "part-0.gz", gzip.compress)
    second = write(folder, [number(2)], "part-1")
    write(folder, [], "part-2.gz", gzip.compress)
    (folder / "_SUCCESS").write_text("done")
    for files in (folder, f"{folder}/*", f"{tmp_path}/Split-*/part-[01]*", [first, second, first]):
        assert [it["n"].tolist() for it in headwater.batches(files, shuffle=False)] == [[0, 1, 2]]
    with pytest.raises(headwater.UsageError, match="No file matches"):
        headwater.batches(folder / "*.csv")
    with pytest.raises(headwater.UsageError, match="Only a dataset has splits"):
        headwater.batches([first], "train")


def test_members_that_cut_through_records(tmp_path, small_windows):
    def pack(data):
        return b"".join(gzip.compress(data[at : at + 211]) for at in range(0, len(data), 211)) + bytes(9)

    path = write(tmp_path, list(map(number, range(900))), pack=pack)
    found = [n for rank in (0, 1) for it in headwater.batches(path, rank=rank, world_size=2) for n in it["n"]]
    assert sorted(found) == list(range(900))


def test_a_file_that_changes_is_scanned_again(tmp_path):
    for rows in (2, 3):
        (batch,) = headwater.batches(write(tmp_path, [number(1)] * rows))
        assert len(batch["n"]) == rows


def test_files_that_cannot_be_read(tmp_path):
    write(tmp_path / "mixed", [number(1)], "a")
    write(tmp_path / "mixed", [example(n=("bytes_list", [b"1"]))], "b")
    with pytest.raises(headwater.DataError, match="'n' is bytes in .*/b, but int64 in .*/a"):
        headwater.batches(tmp_path / "mixed")
    with pytest.raises(headwater.DataError, match="cut short"):
        headwater.batches(write(tmp_path, [number(1)], pack=lambda it: gzip.compress(it)[:-3]))
    with pytest.raises(headwater.DataError, match="not TFRecord"):
        headwater.batches(write(tmp_path, [], pack=lambda _: b"id,name\n1,some text\n"))


def test_a_mutated_record_is_refused_or_read_as_protobuf_reads_it():
    kinds = {"i": "int64", "f": "float", "b": "bytes", "a longer name than most": "int64"}
    values = dict(zip(kinds, [[300], [1.5], [b"ab"], [1, -1, 2**40]], strict=True))
    sound = example(**{name: (f"{kinds[name]}_list", it) for name, it in values.items()})
    decoder, chance, accepted = ColumnDecoder(kinds, Pool()), random.Random(0), 0
    for _ in range(5000):
        record = bytearray(sound[: chance.choice([len(sound)] * 5 + [chance.randrange(1, len(sound))])])
        for _ in range(chance.randint(1, 2)):
            record[chance.randrange(len(record))] = chance.choice([0, 1, 2, 4, 8, 10, 18, 26, 127, 128, 255])
        frame = np.frombuffer(bytes(12) + record + chance.randbytes(4), np.uint8)
        columns = decoder.decode(np.array([frame.ctypes.data + 12]), np.array([len(record)]))
        # The names and values of other features are skipped unread, so protobuf may refuse more.
        if not isinstance(columns, Fault) and not any(it.absent for it in columns.values()):
            found = {name: it.to_arrow()[0].as_py() for name, it in columns.items()}
            np.testing.assert_equal(found, oracles.parse(bytes(record)))
            accepted += 1
    assert 300 < accepted < 3000
