"""The loader's decoder of chosen features, against protobuf.

It reads records through bare addresses, which bounds checks do not cover. So each lies against a page that
cannot be read, and a read past its frame kills the process.
"""

import ctypes
import mmap

import numpy as np
from fuzz.harness import options_and_body
from fuzz.targets import example
from fuzz.targets.example import BETWEEN, TOKENS, parsed

from headwater.loader.decode.columns import ColumnDecoder
from headwater.loader.decode.examples import Fault
from headwater.loader.decode.pool import Pool

__all__ = ["TOKENS", "check", "generate"]

AT_START, FEWER = 1, 2
NAMES = ["", "a", "ab", "b", "é", "record", "long name 1", "long name 2"]
KINDS = {name: ("bytes", "float", "int64")[sum(name.encode()) % 3] for name in NAMES}
BEFORE, AFTER = 8, 4  # The bytes of a frame that the decoder may read.
MOST_RECORDS, ROOM = 8, 4 * mmap.PAGESIZE
STRIDE = ROOM + mmap.PAGESIZE

_memory = np.frombuffer(mmap.mmap(-1, MOST_RECORDS * STRIDE + mmap.PAGESIZE), np.uint8)
for _fence in range(0, len(_memory), STRIDE):
    assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(_memory.ctypes.data + _fence), mmap.PAGESIZE, 0)


def generate(chance):
    while (data := example.generate(chance))[0] & example.SEQUENCE:
        pass
    return bytes([chance.randrange(4)]) + data[1:]


def decoded(records, kinds, at_start):
    starts = []
    for number, record in enumerate(records):
        end = (number + 1) * STRIDE
        starts.append(start := end - ROOM + BEFORE if at_start else end - AFTER - len(record))
        _memory[start - BEFORE : start + len(record) + AFTER] = list(b"\xff" * BEFORE + record + b"\n\1\n\1")
    addresses, sizes = (
        np.array(starts, np.int64) + _memory.ctypes.data,
        np.array([*map(len, records)], np.int64),
    )
    return ColumnDecoder(kinds, Pool()).decode(addresses, sizes)


def expected(message, name):
    """The kind, if there are values to show it, and the values. None stands for no list."""
    features = message.features.feature
    kind = features[name].WhichOneof("kind") if name in features else None
    values = kind and list(getattr(features[name], kind).value)
    return values and kind.removesuffix("_list"), values


def check(data):
    options, body = options_and_body(data)
    kinds = dict(list(KINDS.items())[:: 2 if options & FEWER else 1])
    records = [it[: ROOM - BEFORE - AFTER] for it in body.split(BETWEEN)[:MOST_RECORDS]]
    messages, at_start = [parsed(it, sequence=False) for it in records], options & AT_START
    # Other features are skipped unread, so protobuf may refuse what the decoder takes.
    if not isinstance(columns := decoded(records, kinds, at_start), Fault):
        agree(columns, messages)
    # What protobuf writes must be accepted, unless a feature has values of another kind.
    sound = [it for it in messages if it is not None]
    for message in sound:
        message.DiscardUnknownFields()
    fits = all((expected(it, name)[0] or kind) == kind for it in sound for name, kind in kinds.items())
    rewritten = decoded([it.SerializeToString() for it in sound], kinds, at_start)
    assert isinstance(rewritten, Fault) != fits
    if fits:
        agree(rewritten, sound)
    return not isinstance(columns, Fault)


def agree(columns, messages):
    for name, column in columns.items():
        (lists := column.to_arrow()).validate(full=True)
        for values, message in zip(lists.to_pylist(), messages, strict=True):
            assert message is None or repr(values) == repr(expected(message, name)[1])
