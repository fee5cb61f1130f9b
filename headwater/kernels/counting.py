"""The loops behind the statistics. Where one takes weights, none means that each is 1."""

import numpy as np

from headwater.kernels.jit import Bytes, Doubles, Floats, Ints, OutDoubles, OutInts, inline, kernel
from headwater.kernels.machine import load8, load64, shift_right, store64

_MIX = 0x9E3779B97F4A7C15 - 2**64


@inline
def _mixed(bits: int) -> int:
    bits *= _MIX
    return int(bits ^ shift_right(bits, 29))


@kernel
def hash_strings(data: Bytes, offsets: Ints, picked: Ints, hashes: OutInts) -> None:
    for index in range(len(picked)):
        at, stop = offsets[picked[index]], offsets[picked[index] + 1]
        bits = _mixed(stop - at + 1)
        while at + 8 <= stop:
            bits, at = _mixed(bits ^ load64(data, at)), at + 8
        tail = 0
        if at + 8 <= len(data):
            tail = load64(data, at) & (1 << 8 * (stop - at)) - 1
        else:
            for place in range(stop - at):
                tail |= load8(data, at + place) << 8 * place
        hashes[index] = _mixed(_mixed(bits ^ tail))


@kernel
def count_keys(keys: Ints, weights: Doubles, slots: OutInts, firsts: OutInts, totals: OutDoubles) -> int:
    """Notes where each distinct key first appears, and sums its weights.

    Returns how many there are, or -1 if `firsts` cannot hold them. `slots` is zeroed, and has a key and its
    number for each of a power of two of places, more than `firsts` has.
    """
    found, mask = 0, 8 * len(slots) - 16
    for index in range(len(keys)):
        key = load64(keys, 8 * index)
        slot = shift_right(_mixed(key) * _MIX, 28) & mask
        while (load64(slots, slot) != key) & (load64(slots, slot + 8) != 0):
            slot = slot + 16 & mask
        if not load64(slots, slot + 8):
            if found == len(firsts):
                return -1
            firsts[found], totals[found] = index, 0.0
            found += 1
            store64(slots, slot, key)
            store64(slots, slot + 8, found)
        totals[np.uint64(load64(slots, slot + 8) - 1)] += weights[np.uint64(index)] if len(weights) else 1.0
    return found


@kernel
def pick_present(present: Bytes, rows: Ints, out: OutInts) -> int:
    kept = 0
    for row in rows:
        store64(out, 8 * kept, row)
        kept += load8(present, row)
    return kept


@kernel
def pick_numbers(whole: Ints, floats: Floats, row_splits: Ints, rows: Ints, out: OutDoubles) -> None:
    """The values of some rows, from whichever array has any. Without `row_splits`, a row has one value."""
    at = 0
    for row in rows:
        first, stop = (row_splits[row], row_splits[row + 1]) if len(row_splits) else (row, row + 1)
        while first < stop:
            out[np.uint64(at)] = whole[np.uint64(first)] if len(whole) else floats[np.uint64(first)]
            at, first = at + 1, first + 1


@kernel
def keep_finite(points: OutDoubles, weights: OutDoubles, others: OutDoubles) -> int:
    """Moves the finite points to the front and counts them. `others` weighs NaN, -inf and inf."""
    kept = 0
    for index in range(len(points)):
        point, weight = points[index], weights[index] if len(weights) else 1.0
        if not np.isfinite(point):
            others[(point < 0) + 2 * (point > 0)] += weight
            continue
        points[np.uint64(kept)] = point
        if len(weights):
            weights[np.uint64(kept)] = weight
        kept += 1
    return kept


@kernel
def moments(points: Doubles, weights: Doubles) -> tuple[float, float, float, float, float]:
    """The mean, the sum of squared distances from it, the least, the greatest, and the weight of zeros."""
    total, count, low, high, zeros, squares = 0.0, 0.0, np.inf, -np.inf, 0.0, 0.0
    for index in range(len(points)):
        point, weight = points[index], weights[index] if len(weights) else 1.0
        total, count, zeros = total + point * weight, count + weight, zeros + weight * (point == 0)
        low, high = point if point < low else low, point if point > high else high
    mean = total / count
    for index in range(len(points)):
        squares += (points[index] - mean) ** 2 * (weights[index] if len(weights) else 1.0)
    return mean, squares, low, high, zeros


@kernel
def draw_sample(values: Doubles, seed: int, sample: OutDoubles) -> None:
    """One value at random from each of as many equal stretches as `sample` holds."""
    for index in range(len(sample)):
        chance = shift_right(_mixed(_mixed(seed + index)), 11) / 2.0**53
        sample[index] = values[min(int((index + chance) * len(values) / len(sample)), len(values) - 1)]
