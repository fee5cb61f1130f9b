"""TFRecord frames: a length, its checksum, the payload, and the payload's checksum."""

from headwater.kernels.jit import Bytes, Ints, OutBytes, OutInts, inline, kernel
from headwater.kernels.machine import (
    copy,
    crc32c_byte,
    crc32c_word,
    load8,
    load64,
    prefetch,
    store32,
    store64,
)

HEADER, OVERHEAD = 12, 16


@inline
def masked_crc32c(data: Bytes, start: int, stop: int) -> int:
    crc = 0xFFFFFFFF
    while start + 8 <= stop:
        crc = crc32c_word(crc, load64(data, start))
        start += 8
    while start < stop:
        crc = crc32c_byte(crc, load8(data, start))
        start += 1
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


@kernel
def frame_by_key(
    data: Bytes, starts: Ints, stops: Ints, keys: Ints, counts: OutInts, edges: OutInts, out: OutBytes
) -> None:
    """Frames the payloads into `out`, grouped by key and otherwise in order.

    `counts` and `edges` arrive zeroed, and leave with each group's rows and byte offsets.
    """
    for row in range(len(keys)):
        counts[keys[row]] += 1
        edges[keys[row] + 1] += stops[row] - starts[row] + OVERHEAD
    total = 0
    for key in range(len(counts)):  # Each group's cursor starts one slot late, and ends as the next edge.
        edges[key + 1], total = total, total + edges[key + 1]
    for row in range(len(keys)):
        at, size = edges[keys[row] + 1], stops[row] - starts[row]
        store64(out, at, size)
        store32(out, at + 8, masked_crc32c(out, at, at + 8))
        copy(out, at + HEADER, data, starts[row], size)
        store32(out, at + HEADER + size, masked_crc32c(data, starts[row], stops[row]))
        edges[keys[row] + 1] = at + size + OVERHEAD


@kernel
def find_frames(data: Bytes, starts: OutInts) -> bool:
    """Finds where each frame starts. False unless `data` is exactly that many frames."""
    at = 0
    for row in range(len(starts)):
        if at + OVERHEAD > len(data) or not 0 <= load64(data, at) <= len(data) - at - OVERHEAD:
            return False
        starts[row] = at
        at += load64(data, at) + OVERHEAD
    return at == len(data)


@kernel
def gather_frames(data: Bytes, starts: Ints, out: OutBytes) -> tuple[int, int]:
    """Copies frames that `find_frames` found, while they fit. Returns their count and size."""
    at = 0
    for row in range(len(starts)):
        for line in range(0, 512, 64):
            prefetch(data, starts[min(row + 6, len(starts) - 1)] + line)
        size = load64(data, starts[row]) + OVERHEAD
        if at + size > len(out):
            return row, at
        copy(out, at, data, starts[row], size)
        at += size
    return len(starts), at
