"""Walks a JPEG file's segments before the pixels. Pillow sees a cut-off file only by decoding it."""

from headwater.kernels.jit import Bytes, Ints, OutInts, inline, kernel

# What stands in place of a height.
OTHER_FORMAT, NO_SIZE, CUT_OFF = 0, -1, -2

_MARK, _START, _END, _SCAN = 0xFF, 0xD8, 0xD9, 0xDA
_FRAME_HEADER_BYTES = 9


@inline
def _number(data: Bytes, at: int) -> int:
    return int(data[at]) * 256 + int(data[at + 1])


@inline
def _size(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    if stop - at < 3 or data[at] != _MARK or data[at + 1] != _START or data[at + 2] != _MARK:
        return OTHER_FORMAT, 0
    at, height, width = at + 2, 0, 0
    while at < stop - _FRAME_HEADER_BYTES:
        marker = data[at + 1]
        if data[at] != _MARK or marker <= 1 or marker == _MARK or 0xD0 <= marker <= _END:
            at += 1  # No length follows.
        elif marker == _SCAN:
            if not height or not width:
                return NO_SIZE, 0
            for end in range(stop - 2, at, -1):
                if data[end] == _MARK and data[end + 1] == _END:
                    return height, width
            break
        else:
            if 0xC0 <= marker < 0xD0 and marker != 0xC4 and marker != 0xC8 and marker != 0xCC:
                height, width = _number(data, at + 5), _number(data, at + 7)
            at += 2 + _number(data, at + 2)
    return CUT_OFF, 0


@kernel
def sizes(data: Bytes, offsets: Ints, heights: OutInts, widths: OutInts) -> None:
    for file in range(len(heights)):
        heights[file], widths[file] = _size(data, offsets[file], offsets[file + 1])
