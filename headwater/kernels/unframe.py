"""Finds and verifies the frames of a TFRecord file that came from outside."""

from headwater.kernels.frames import HEADER, OVERHEAD, masked_crc32c
from headwater.kernels.jit import Bytes, OutInts, kernel
from headwater.kernels.machine import load32, load64

# Why a scan stopped.
INCOMPLETE, FULL, BAD_LENGTH, BAD_PAYLOAD, TOO_LARGE = range(5)


@kernel
def scan_frames(data: Bytes, at: int, limit: int, starts: OutInts, stops: OutInts) -> tuple[int, int, int]:
    """Notes where the payloads lie. Returns their count, where the next frame starts, and why it stopped."""
    for row in range(min(len(starts), len(stops))):
        if at + HEADER > len(data):
            return row, at, INCOMPLETE
        size = load64(data, at)
        if load32(data, at + 8) != masked_crc32c(data, at, at + 8):
            return row, at, BAD_LENGTH
        if not 0 <= size <= limit:
            return row, at, TOO_LARGE
        if at + size + OVERHEAD > len(data):
            return row, at, INCOMPLETE
        start = at + HEADER
        if load32(data, start + size) != masked_crc32c(data, start, start + size):
            return row, at, BAD_PAYLOAD
        starts[row], stops[row] = start, start + size
        at += size + OVERHEAD
    return len(starts), at, FULL
