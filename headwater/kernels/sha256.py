"""SHA-256 of many short messages, several at a time, one in each lane of a vector.

hashlib holds the interpreter lock on short inputs, so threads would gain nothing from it.
"""

from math import isqrt
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from headwater.kernels.jit import Bytes, Ints, OutBytes, OutInts, OutIntTable, OutWords, inline, kernel
from headwater.kernels.machine import (
    I32,
    I64,
    WIDE,
    Emitter,
    copy,
    copy_wide,
    load64,
    lower,
    prefetch,
    store8,
    store32,
    store64,
    swap_bytes,
)
from headwater.kernels.processor import has_feature

LANES = 16 if has_feature("avx512f") else 8
_VECTOR = ir.VectorType(I32, LANES)
_PRIMES = [n for n in range(2, 312) if all(n % d for d in range(2, isqrt(n) + 1))]
_INITIAL = np.array([isqrt(prime << 64) & 0xFFFFFFFF for prime in _PRIMES[:8]], np.uint32)
_ROUND_CONSTANTS = [int(prime ** (1 / 3) % 1 * 2**32) for prime in _PRIMES]

# The lane table starts with the address of each lane's next block. These follow, for each lane too.
_BODY, _BODY_BYTES, _BLOCKS = LANES, 2 * LANES, 3 * LANES


def _load_block_words(e: Emitter, lanes: Any) -> list[Any]:
    """Sixteen vectors: word i of every lane's next block."""
    builder = e.builder
    addresses = [builder.load(e.pointer(lanes, I64(8 * lane), I64, I64(8))) for lane in range(LANES)]
    low = [index for lane in range(LANES // 2) for index in (lane, lane + LANES)]
    masks = [_VECTOR(low), _VECTOR([index + LANES // 2 for index in low])]
    words = []
    for offset in range(0, 64, 4 * LANES):
        rows = [
            builder.load(e.pointer(address, I64(offset), _VECTOR, None), align=1) for address in addresses
        ]
        rows = [e.call(f"llvm.bswap.v{LANES}i32", _VECTOR, row) for row in rows]
        for _ in range(LANES.bit_length() - 1):  # Repeated interleaving transposes.
            pairs = zip(rows[: LANES // 2], rows[LANES // 2 :], strict=True)
            rows = [builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in masks]
        words += rows
    return words


def _emit_compress(e: Emitter, state: Any, lanes: Any) -> None:
    builder = e.builder
    add, xor, both = builder.add, builder.xor, builder.and_

    def rotate(x: Any, bits: int) -> Any:
        return e.call(f"llvm.fshr.v{LANES}i32", _VECTOR, x, x, _VECTOR([bits] * LANES))

    def big_sigma(x: Any, first: int, second: int, third: int) -> Any:
        return xor(xor(rotate(x, first), rotate(x, second)), rotate(x, third))

    def small_sigma(x: Any, first: int, second: int, shift: int) -> Any:
        return xor(xor(rotate(x, first), rotate(x, second)), builder.lshr(x, _VECTOR([shift] * LANES)))

    w = _load_block_words(e, lanes)
    slots = [e.pointer(state, I64(4 * LANES * word), _VECTOR, I64(4 * LANES)) for word in range(8)]
    current = before = [builder.load(slot, align=1) for slot in slots]
    for t, constant in enumerate(_ROUND_CONSTANTS):
        if t >= 16:
            early = add(w[t - 16], small_sigma(w[t - 15], 7, 18, 3))
            w.append(add(add(early, w[t - 7]), small_sigma(w[t - 2], 17, 19, 10)))
        a, b, c, d, x, f, g, h = current
        choice = xor(g, both(x, xor(f, g)))
        majority = xor(b, both(xor(a, b), xor(b, c)))
        t1 = add(add(add(h, add(w[t], _VECTOR([constant] * LANES))), choice), big_sigma(x, 6, 11, 25))
        current = [add(t1, add(big_sigma(a, 2, 13, 22), majority)), a, b, c, add(d, t1), x, f, g]
    for slot, old, new in zip(slots, before, current, strict=True):
        builder.store(add(old, new), slot, align=1)


_compress: Any = intrinsic(lambda _, state, lanes: lower(_emit_compress, state, lanes))


@inline
def _pad(data: Bytes, start: int, size: int, tails: OutBytes, tail: int) -> None:
    """Writes a message's last one or two blocks."""
    for word in range(16):
        store64(tails, tail + 8 * word, 0)
    rest, at = size & 63, start + (size & -64)
    if at + 64 <= len(data):  # With no branch on the size.
        copy_wide(tails, tail, data, at)
        copy_wide(tails, tail + WIDE, data, at + WIDE)
        for word in range(8):
            store64(tails, tail + rest + 8 * word, 0)
    else:
        copy(tails, tail, data, at, rest)
    store8(tails, tail + rest, 0x80)
    store64(tails, tail + (56 if rest < 56 else 120), swap_bytes(8 * size))


@kernel
def _hash(
    data: Bytes,
    offsets: Ints,
    order: Ints,
    weights: Ints,
    weighted: OutInts,
    words: OutWords,
    state: OutWords,
    lanes: OutInts,
    tails: OutBytes,
) -> None:
    """Gives the weighted sum of each digest's eight words, and those too unless `words` is empty."""
    for batch in range(0, len(order), LANES):
        most, fewest = 0, 1 << 62
        for lane in range(LANES):
            message = order[min(batch + lane, len(order) - 1)]
            start = load64(offsets, 8 * message)
            size = load64(offsets, 8 * message + 8) - start
            _pad(data, start, size, tails, 128 * lane)
            blocks = size + 72 >> 6
            lanes[_BODY + lane] = np.int64(data.ctypes.data) + start
            lanes[_BODY_BYTES + lane], lanes[_BLOCKS + lane] = size & -64, blocks
            most, fewest = max(most, blocks), min(fewest, blocks)
        for left in range(most, 0, -1):  # Shorter messages start later, so all end together.
            for lane in range(LANES):
                at = 64 * (lanes[_BLOCKS + lane] - left)
                tail = np.int64(tails.ctypes.data) + 128 * lane + max(at - lanes[_BODY_BYTES + lane], 0)
                lanes[lane] = lanes[_BODY + lane] + at if 0 <= at < lanes[_BODY_BYTES + lane] else tail
            for lane in range(LANES if left >= fewest else 0):
                if lanes[_BLOCKS + lane] == left:
                    for word in range(8):
                        state[word * LANES + lane] = _INITIAL[word]
            for lane in range(LANES):
                prefetch(load64(lanes, 8 * lane), 192)  # The hardware cannot follow so many streams.
            _compress(state, lanes)
        for lane in range(min(LANES, len(order) - batch)):
            message, total = np.uint64(order[batch + lane]), 0
            for word in range(8):
                total += np.int64(state[word * LANES + lane]) * weights[word]
            weighted[message] = total
            for word in range(8 if len(words) else 0):
                store32(words, 32 * message + 4 * word, state[word * LANES + lane])


def digests_modulo(data: Bytes, offsets: Ints, modulus: int) -> OutInts:
    """Each message's digest, as one big-endian integer, modulo a number below 2**28."""
    return _digests(data, offsets, modulus, np.empty(0, np.uint32))


def digests_modulo_and_halves(data: Bytes, offsets: Ints, modulus: int) -> tuple[OutInts, OutIntTable]:
    """Also the first half of each digest, as two integers."""
    words = np.empty((len(offsets) - 1, 8), np.uint32)
    return _digests(data, offsets, modulus, words.ravel()), words.view(np.int64)[:, :2]


def digests_modulo_and_sum(data: Bytes, offsets: Ints, modulus: int) -> tuple[OutInts, int]:
    """Also the sum of the digests, which does not depend on the messages' order."""
    words = np.empty((len(offsets) - 1, 8), np.uint32)
    remainders, sums = (
        _digests(data, offsets, modulus, words.ravel()),
        np.einsum("ij->j", words, dtype=np.int64),
    )
    return remainders, sum(total << 32 * (7 - word) for word, total in enumerate(sums.tolist()))


def _digests(data: Bytes, offsets: Ints, modulus: int, words: OutWords) -> OutInts:
    weights = np.array([pow(2, 32 * (7 - word), modulus) for word in range(8)], np.int64)
    # Messages of a like size are hashed together, so that no lane waits long.
    order = np.argsort(np.minimum(np.diff(offsets) + 72 >> 6, 0xFFFF).astype(np.uint16), kind="stable")
    weighted, state = np.empty(len(order), np.int64), np.zeros(8 * LANES, np.uint32)
    lanes, tails = np.empty(4 * LANES, np.int64), np.empty(128 * LANES, np.uint8)
    _hash(data, offsets, order, weights, weighted, words, state, lanes, tails)
    return weighted % modulus
