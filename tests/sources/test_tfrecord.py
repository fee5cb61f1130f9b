"""Imported TFRecords, against protobuf and a CRC written from its definition."""

import gzip
import random
import struct

import pyarrow as pa
import pytest
from decoding import decode_examples, payloads_of
from google.protobuf.message import DecodeError
from oracles import Example, framed, hash_bucket, header, kinds, parse, records

from headwater.errors import DataError
from headwater.loader.decode.examples import Examples
from headwater.loader.decode.index import index_of

NAME = "data.tfrecord"


def varint(value):
    value &= 2**64 - 1
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, content):
    return bytes([number << 3 | 2]) + varint(len(content)) + content


def entry(name, value):
    return field(1, field(1, name) + field(2, value))


def ints(*values):
    return field(3, field(1, b"".join(map(varint, values))))


def numbered(count):
    return [field(1, entry(b"n", ints(n))) for n in range(count)]


def odd_feature(chance, kind):
    """Packed or not, in one list or several, as the wire format allows."""

    def values():
        if kind == 1:
            return field(1, chance.randbytes(chance.choice([0, 3, 40, 200])))
        numbers = chance.choices([0, 1, -1, 300, 2**63 - 1], k=chance.randrange(3))
        items = [struct.pack("<f", n) if kind == 2 else varint(n) for n in numbers]
        tag = b"\x0d" if kind == 2 else b"\x08"
        return field(1, b"".join(items)) if chance.random() < 0.7 else b"".join(tag + it for it in items)

    lists = range(chance.choice([0, 1, 1, 1, 2]))
    return b"".join(field(kind, b"".join(values() for _ in range(chance.randrange(3)))) for _ in lists)


def odd_example(chance):
    names = [(b"age", 3), (b"age_group", 1), (b"", 2), ("é".encode() * 70, 2), (b"record", 3)]

    def features():
        chosen = chance.choices(names, k=chance.randrange(5))
        return field(1, b"".join(entry(name, odd_feature(chance, kind)) for name, kind in chosen))

    return b"".join(features() for _ in range(chance.choice([0, 1, 1, 1, 2])))


def deterministic(record, ending=b""):
    example = Example.FromString(record)
    features = example.features.feature
    names = sorted(features, key=lambda name: name.encode() + ending)
    content = b"".join(entry(name.encode(), features[name].SerializeToString()) for name in names)
    return field(1, content) if example.HasField("features") else b""


def present(row):
    return repr(sorted((name, values) for name, values in row.items() if values is not None))


@pytest.mark.parametrize(("order", "ending"), [("tfx", b"\xff"), ("bytewise", b"")])
def test_records_become_deterministic_and_split_by_that_form(convert, order, ending):
    given = [odd_example(random.Random(seed)) for seed in range(300)]
    expected = [deterministic(it, ending) for it in given]
    content = framed(given + expected)
    dataset = convert(content, NAME, feature_order=order, split={"a": 1, "b": 1}, shuffle=False)
    for bucket, split in enumerate("ab"):
        assert records(dataset, split) == [it for it in expected * 2 if hash_bucket(it, 2) == bucket]
    assert kinds(dataset).items() >= {"age": "int64", "age_group": "bytes", "record": "int64"}.items()


def test_decoded_columns_hold_protobufs_values():
    given = [odd_example(random.Random(seed)) for seed in range(300)]
    table = decode_examples(pa.array([b"skipped", *given])[1:])
    table.validate(full=True)
    assert list(map(present, table.to_pylist())) == [present(parse(it)) for it in given]
    assert [decode_examples(it).num_rows for it in ([], [b"", b""])] == [0, 2]


def test_mutated_records_are_read_as_protobuf_reads_them_or_refused():
    chance, accepted = random.Random(1), 0
    for _ in range(6000):
        record = bytearray(odd_example(chance) + field(2, entry(b"s", field(1, odd_feature(chance, 3)))))
        sequence = chance.random() < 0.3
        record = record if sequence else bytearray(odd_example(chance))
        for _ in range(chance.randrange(3)):
            at = chance.randrange(len(record) + 1)
            noise = chance.choice([b"", b"\x00", b"\x80", b"\xff" * 9, b"\x0a", chance.randbytes(1)])
            record[at : at + chance.choice([1, 1, 1, 999])] = noise
        examples = Examples(index_of(payloads_of([bytes(record)]), sequence), "bytewise", {})
        written, columns = examples.deterministic().to_pylist(), examples.columns()
        assert len(written) + len(list(examples.faults())) == 1
        if written and not sequence:
            accepted += 1
            try:
                expected = parse(bytes(record))
            except DecodeError:
                pytest.fail(f"Accepted {record.hex()}")
            assert present({name: it.to_pylist()[0] for name, it in columns.items()}) == present(expected)
            assert written == [deterministic(bytes(record))] or "nan" in present(expected)
    assert accepted > 1000


def test_a_record_is_read_alike_once_its_names_are_known():
    """Short values under known names take a quicker way, which a record alone never does."""

    def last(records):
        payloads = payloads_of([*records, bytes(200)]).part(0, len(records))
        examples = Examples(index_of(payloads, False), "bytewise", {})
        if len(records) - 1 not in examples.sound_rows:
            return None
        values = {name: it.to_pylist()[-1] for name, it in examples.columns().items()}
        return examples.deterministic()[-1].as_py(), present(values)

    chance, names = random.Random(2), [b"first", b"", b"a", b"b", b"a_longer_name_1_", b"a_longer_name_2_"]
    naming, accepted = field(1, b"".join(entry(it, b"") for it in names)), 0
    for _ in range(4000):
        values = [ints(chance.getrandbits(chance.choice([1, 8, 56, 57, 64]))) for _ in range(2)]
        values += [
            field(1, field(1, chance.randbytes(chance.choice([0, 3, 115])))),
            field(2, field(1, b"1234")),
        ]
        record = bytearray(field(1, b"".join(map(entry, chance.sample(names, 4), chance.sample(values, 4)))))
        for _ in range(chance.randrange(3)):
            record[chance.randrange(len(record))] = chance.choice([0, 1, 4, 8, 10, 18, 26, 34, 128, 255])
        accepted += (alone := last([bytes(record)])) is not None
        assert repr(last([naming, bytes(record)])) == repr(alone)
    assert accepted > 1000


def test_a_sequence_example_keeps_its_feature_lists(convert):
    context, unpacked = field(1, entry(b"id", ints(7))), field(3, b"\x08\x01\x08\x02")
    given = field(2, entry(b"z", field(1, unpacked) + field(1, b"")) + entry(b"id", b"")) + context
    expected = context + field(2, entry(b"id", b"") + entry(b"z", field(1, ints(1, 2)) + field(1, b"")))
    assert records(convert(framed([given, expected]), NAME, payload="sequence_example")) == [expected] * 2
    with pytest.raises(DataError, match="sequence_example"):
        convert(framed([given]), NAME)


def test_opaque_records_stay_untouched_even_if_the_file_starts_like_gzip(convert):
    given = [bytes(0x088B1F), b"", b"\xff\x00"]
    assert records(convert(framed(given), NAME, payload="proto")) == given


@pytest.mark.parametrize("name", [NAME, "data_tfrecord-00000-of-00001.gz"])
@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data[:50]) + gzip.compress(data[50:])])
def test_gzip_or_not_whatever_the_suffix(convert, monkeypatch, name, pack):
    monkeypatch.setattr("headwater.loader.decode.tfrecords.BLOCK_BYTES", 77)
    assert records(convert(pack(framed(numbered(40))), name)) == numbered(40)


SOUND = framed(numbered(3))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SOUND[:-1], "3: the file ends"),
        (SOUND + b"\x01", "4: the file ends"),
        (SOUND[:-5] + b"\x09" + SOUND[-4:], "3: the checksum of the record's data"),
        (SOUND + bytes(12), "4: the checksum of the record's length"),
        (SOUND + header(1 << 63), "4: the record is over the limit"),
        (gzip.compress(SOUND)[:-3], "gzip stream"),
        (gzip.compress(SOUND)[:-8] + bytes(8), "gzip stream"),
        (SOUND + framed([b"\x0a\x05"]), "4: the record is not a well-formed Example"),
        (SOUND + framed([field(1, entry(b"\xff", b""))]), "4: the name of a feature"),
        (SOUND + framed([field(1, entry(b"n", field(1, b"")))]), "4, column 'n': the feature is bytes"),
    ],
    ids=range(10),
)
def test_damage_is_named(convert, content, message):
    with pytest.raises(DataError, match=f"{NAME}.*{message}"):
        convert(content, NAME)


def test_malformed_records_can_be_set_aside(convert):
    first, second = numbered(2)
    assert records(convert(framed([first, b"\x0a\x05", second]), NAME, rejects=1)) == [first, second]


def test_too_many_features_are_refused():
    with pytest.raises(DataError, match="limit of 50,000"):
        decode_examples([field(1, b"".join(entry(b"%d" % n, b"") for n in range(50_001)))])


def test_every_cut_of_a_gzip_file_is_noticed(convert):
    whole = gzip.compress(SOUND)
    for size in range(1, len(whole)):
        with pytest.raises(DataError, match=NAME):
            convert(whole[:size], NAME)
