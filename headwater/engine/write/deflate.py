"""Gzip members from the kernel that deflates frames by their cells. RFC 1951 has the format."""

import heapq
from collections.abc import Iterable

import numpy as np
from isal import isal_zlib

from headwater._util.arrays import Numbers
from headwater._util.gzip_members import around
from headwater.kernels import deflate as kernel
from headwater.kernels.scratch import scratch

_LONGEST_CODE, _HEADER_BYTES = 15, 168
_LAST_BLOCK = b"\3\0"  # Empty.
_NIBBLE_CODES = np.array([int(f"{it:04b}"[::-1], 2) for it in range(16)])
_NO_COUNTS, _NO_CODES = np.zeros(0, np.int64), np.zeros(kernel.SYMBOLS, np.int64)

# A copy's length is a symbol for its class, and then some extra bits.
_LENGTH_BITS = np.array([0] * 4 + [bits for bits in range(6) for _ in range(4)] + [0])
_LENGTH_BASES = np.append(3 + np.cumsum(1 << _LENGTH_BITS[:-1]) - (1 << _LENGTH_BITS[:-1]), 258)
_LENGTHS = np.arange(3, kernel.LONGEST_COPY + 1)
_CLASSES = np.searchsorted(_LENGTH_BASES, _LENGTHS, "right") - 1
_DISTANCE_BITS = np.maximum(np.arange(30) // 2 - 1, 0)


def _code_lengths(counts: Numbers) -> Numbers:
    """Huffman's. Every symbol gets a code, since the counts come from a sample."""
    floor = 1 + (int(counts.sum()) >> 13)  # Raised until no code is too long.
    while True:
        heap = [(count, node) for node, count in enumerate(np.maximum(2 * counts, floor).tolist())]
        heapq.heapify(heap)
        parents = [0] * (2 * len(counts) - 1)
        for node in range(len(counts), len(parents)):
            (first, left), (second, right) = heapq.heappop(heap), heap[0]
            parents[left] = parents[right] = node
            heapq.heapreplace(heap, (first + second, node))
        depths = [0] * len(parents)
        for node in reversed(range(len(parents) - 1)):
            depths[node] = depths[parents[node]] + 1
        if max(depths) <= _LONGEST_CODE:
            return np.array(depths[: len(counts)])
        floor *= 4


def _codes(lengths: Numbers) -> Numbers:
    """The canonical codes, with their bits reversed as the format stores them."""
    order = np.argsort(lengths, kind="stable")
    shares, aligned = 1 << _LONGEST_CODE - lengths[order], np.empty_like(lengths)
    aligned[order] = np.cumsum(shares) - shares
    places = np.arange(_LONGEST_CODE)
    return np.asarray((aligned[:, None] >> places & 1) @ (1 << places[::-1]))


def _block_header(main: Numbers, far: Numbers) -> tuple[int, int]:
    """Its bits and their count. The lengths of the codes are spelled in four bits each, without repeats."""
    fields = [(0, 1), (2, 2), (len(main) - 257, 5), (len(far) - 1, 5), (15, 4), (0, 9), *[(4, 3)] * 16]
    fields += [(it, 4) for it in _NIBBLE_CODES[np.concatenate([main, far])].tolist()]
    bits = count = 0
    for value, width in fields:
        bits, count = bits | value << count, count + width
    return bits, count


def _block(frames: memoryview, codes: Numbers, counts: Numbers, header: tuple[int, int]) -> bytes:
    """An empty stored block follows it, so that the next one starts on a byte."""
    out = scratch("deflated", 2 * len(frames) + _HEADER_BYTES + 16)
    out[:_HEADER_BYTES] = np.frombuffer(header[0].to_bytes(_HEADER_BYTES, "little"), np.uint8)
    memory = np.zeros(kernel.MEMORY_BYTES, np.uint8)
    bits = kernel.deflate(np.frombuffer(frames, np.uint8), codes, counts, memory, out, header[1])
    return b"".join([out[: (bits + 3 + 7) // 8].data, b"\0\0\xff\xff"])


class TableDeflater:
    """Compresses frames with the Huffman codes that suit a sample of them."""

    def __init__(self, sample: memoryview) -> None:
        _block(sample, _NO_CODES, counts := np.zeros(kernel.SYMBOLS, np.int64), (0, 0))
        by_class = np.bincount(_CLASSES, counts[kernel.LENGTHS + _LENGTHS]).astype(np.int64)
        main = _code_lengths(np.concatenate([counts[: kernel.END + 1], by_class]))
        far = _code_lengths(counts[kernel.DISTANCES :])
        codes, symbols = _codes(main), kernel.END + 1 + _CLASSES
        copies = codes[symbols] | _LENGTHS - _LENGTH_BASES[_CLASSES] << main[symbols]
        self._header, self._codes = _block_header(main, far), np.zeros(kernel.SYMBOLS, np.int64)
        self._codes[: kernel.END + 1] = (codes << 8 | main)[: kernel.END + 1]
        self._codes[kernel.LENGTHS + _LENGTHS] = copies << 8 | main[symbols] + _LENGTH_BITS[_CLASSES]
        self._codes[kernel.DISTANCES :] = _codes(far) << 8 | far
        bits = counts @ (self._codes & 63) + counts[kernel.DISTANCES :] @ _DISTANCE_BITS
        self.sample_size = int(bits) // 8 + _HEADER_BYTES

    def member(self, pieces: Iterable[memoryview]) -> bytes:
        """Each piece is whole frames, and copies nothing from the one before."""
        blocks, crc, size = [], 0, 0
        for piece in pieces:
            blocks.append(_block(piece, self._codes, _NO_COUNTS, self._header))
            crc, size = isal_zlib.crc32(piece, crc), size + len(piece)
        return around([*blocks, _LAST_BLOCK], crc, size)
