"""Takes apart and joins byte strings. They are our own, so their lengths need no check."""

from headwater.kernels.jit import Bytes, Ints, OutBytes, OutInts, kernel
from headwater.kernels.machine import copy, load8


@kernel
def skip_field(data: Bytes, places: OutInts) -> None:
    """Moves each place past the length-delimited field that starts there."""
    for row in range(len(places)):
        at, size, shift = places[row] + 1, 0, 0
        while load8(data, at) > 127:
            at, size, shift = at + 1, size | (load8(data, at) & 127) << shift, shift + 7
        places[row] = at + 1 + (size | load8(data, at) << shift)


@kernel
def join_ranges(data: Bytes, starts: Ints, offsets: Ints, out: OutBytes) -> None:
    for row in range(len(starts)):
        copy(out, offsets[row], data, starts[row], offsets[row + 1] - offsets[row])
