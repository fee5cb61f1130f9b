"""Decoding and rewriting Examples and SequenceExamples, against protobuf."""

from contextlib import suppress

from decoding import decode_examples
from fuzz.harness import options_and_body, read, shrunk, some, source
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError
from oracles import ORDER, Example, framed

from headwater.errors import DataError

SEQUENCE, SMALL = 1, 2
BETWEEN = b"\xfe\xfd"  # Records.
TOKENS = [
    BETWEEN,
    b"\n\0",
    b"\x12\0",
    b"\x1a\0",
    b"\x08\1",
    b"\r\0\0\xc0\x7f",
    b"\x80\0",
    b"\xff" * 9 + b"\1",
]


def _sequence_example():
    file = descriptor_pb2.FileDescriptorProto(
        name="sequence.proto", package="oracle", syntax="proto3", dependency=["oracle.proto"]
    )

    def add(message, name, number, kind, label=1):
        message.field.add(name=name, number=number, label=label, type=11, type_name=f".oracle.{kind}")

    add(file.message_type.add(name="Steps"), "feature", 1, "Feature", 3)
    lists, sequence = file.message_type.add(name="Lists"), file.message_type.add(name="Sequence")
    entry = lists.nested_type.add(name="StepsEntry", options={"map_entry": True})
    entry.field.add(name="key", number=1, label=1, type=9)
    add(entry, "value", 2, "Steps")
    add(lists, "steps", 1, "Lists.StepsEntry", 3)
    add(sequence, "features", 1, "Features")
    add(sequence, "lists", 2, "Lists")
    (pool := Example.DESCRIPTOR.file.pool).Add(file)
    make = (
        getattr(message_factory, "GetMessageClass", None) or message_factory.MessageFactory(pool).GetPrototype
    )
    return make(pool.FindMessageTypeByName("oracle.Sequence"))


SequenceExample = _sequence_example()


def generate(chance):
    """Uses every liberty of the wire format: padding, repeats, any order, and numbers that are not packed."""

    def varint(value):
        groups = [value >> shift & 127 for shift in range(0, max(value.bit_length(), 1), 7)]
        groups += [0] * (chance.choice([1, 1, 2, 4, 9]) if chance.random() < 0.02 else 0)
        return bytes([*(it | 128 for it in groups[:-1]), groups[-1]])

    def field(number, parts):
        return bytes([number << 3 | 2]) + varint(len(content := b"".join(parts))) + content

    def values(kind):
        if kind == 1:
            return field(1, [chance.randbytes(chance.choice([0, 1, 5, 31, 33, 130]))])
        one = (lambda: chance.randbytes(4)) if kind == 2 else lambda: varint(chance.getrandbits(bits))
        bits = chance.choice([1, 7, 8, 35, 64])
        return field(1, some(chance, one)) if chance.random() < 0.8 else (b"\r", b"\x08")[kind - 2] + one()

    def feature(kind):
        kinds = chance.choices([[kind], [], [kind, kind], [chance.randint(1, 3), kind]], [8, 1, 1, 1])[0]
        return [field(it, [values(it) for _ in range(chance.choice([0, 1, 1, 1, 3]))]) for it in kinds]

    def entry(section):
        name = chance.choice(["", "a", "ab", "b", "é", "record", "long name 1", "long name 2"]).encode()
        kind = sum(name) % 3 + 1
        value = feature(kind) if section == 1 else some(chance, lambda: field(1, feature(kind)), 2)
        parts = [field(1, [name]), field(2, value)]
        return field(1, parts if chance.random() < 0.9 else chance.sample(parts, chance.randint(0, 2)))

    def record():
        sections = chance.choice(
            [[1, 2], [1, 2], [2], [2, 1, 2]] if options & SEQUENCE else [[1], [1], [1, 1]]
        )
        return b"".join(field(it, [entry(it) for _ in range(chance.randint(0, 3))]) for it in sections)

    options = chance.randrange(4)
    return bytes([options]) + BETWEEN.join(some(chance, record, 3))


def parsed(record, sequence):
    with suppress(DecodeError, UnicodeDecodeError):
        message = (SequenceExample if sequence else Example).FromString(record)
        # Protobuf 3 writes a repeated key out again, unless the map was used.
        for entries in [message.features.feature, *([message.lists.steps] if sequence else [])]:
            for name in list(entries):
                entries.get_or_create(name)
        return message


def same_values(row, message):
    kinds = {name: (it, it.WhichOneof("kind")) for name, it in message.features.feature.items()}
    expected = {name: repr(list(getattr(it, kind).value)) for name, (it, kind) in kinds.items() if kind}
    return {name: repr(values) for name, values in row.items() if values is not None} == expected


def check(data):
    options, body = options_and_body(data)
    sequence, records = bool(options & SEQUENCE), body.split(BETWEEN)[:8]
    # What protobuf writes must be accepted, so its own form of each record is read too.
    given = len(records)
    for message in [parsed(it, sequence) for it in records]:
        if message is not None:
            message.DiscardUnknownFields()
            records.append(message.SerializeToString())
    payload = "sequence_example" if sequence else "example"
    with shrunk({"loader.decode.tfrecords._BLOCK_ROWS": 2}, options & SMALL):
        batches, (reading,) = read(
            source("tfrecord", payload=payload, feature_order=ORDER, rejects=99), framed(records)
        )
    refused = [error for error, _ in reading.set_aside]
    assert all(it.position < given or "one kind" in it.problem for it in refused)
    kept = [pair for it in batches for pair in zip(it.lines.tolist(), it.table.to_pylist(), strict=True)]
    assert sorted([line for line, _ in kept] + [it.position for it in refused]) == list(range(len(records)))
    for line, row in kept:
        message = parsed(records[line], sequence)
        assert message is not None, "protobuf refuses it"
        assert row.pop(next(iter(row))) == message.SerializeToString(deterministic=True)
        assert same_values(row, message)
    with suppress(DataError):  # Without a frame around it, a read past the record is one past the array.
        (row,) = decode_examples(records[:1], sequence).to_pylist() or [{}]
        assert same_values(row, parsed(records[0], sequence))
    return not refused
