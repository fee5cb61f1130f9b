"""The order of an epoch's rows, as windows whose rows are mixed in memory.

It depends on the extents, the seed and the epoch alone. A saved position counts rows in this order, so a
change here must raise `position.VERSION`.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from headwater._util.arrays import edges_of, value_places
from headwater._util.digests import digest
from headwater.kernels.random import deal, permute
from headwater.loader.decode.arena import Numbers
from headwater.loader.extents import Extent

PIECE_BYTES, WINDOW_BYTES = 4 << 20, 64 << 20
_OPEN_EXTENTS = 16  # Large extents are read side by side, this many at a time.
_FRACTIONS = 1 << 30

Ranges = Sequence[tuple[int, int]]  # Of places in the order, ascending.


class Piece(NamedTuple):
    """Some consecutive rows that are loaded together. An extent's pieces come in the order of the file."""

    extent: Extent
    start: int
    stop: int


class Window(NamedTuple):
    pieces: list[Piece]
    wanted: Ranges  # Of its rows, once they are mixed.
    seed: int | None

    def selection(self) -> Numbers | slice:
        """The wanted rows, as places in the pieces laid end to end."""
        if self.seed is None and len(self.wanted) == 1:
            return slice(*self.wanted[0])
        places = _permutation(self.seed, sum(it.stop - it.start for it in self.pieces))
        return np.concatenate([places[start:stop] for start, stop in self.wanted])


def _seed(*facts: object) -> int:
    return int(digest(facts)[:15], 16)


def _permutation(seed: int | None, count: int) -> Numbers:
    places = np.arange(count, dtype=np.int64)
    if seed is not None:
        permute(seed, places)
    return places


def _turns(extents: Sequence[Extent], seed: int) -> Numbers:
    """When each extent is read. A file's are spread over the epoch, so each window has its share of each."""
    counts = np.array([len(list(group)) for _, group in groupby(extents, lambda it: it.file)], np.int64)
    files = np.repeat(np.arange(len(counts)), counts)
    mixed = np.lexsort((_permutation(_seed(seed, "files"), len(files)), files))
    deal(_seed(seed, "turns"), 0, _FRACTIONS, fractions := np.zeros(len(files), np.int64))
    times = (value_places(0, counts) * _FRACTIONS + fractions) // counts[files]
    return np.argsort(mixed[np.argsort(times, kind="stable")])


def windows(extents: Sequence[Extent], ranges: Ranges, seed: int | None, epoch: int = 0) -> Iterator[Window]:
    """Those that hold any of `ranges`. Without a seed, rows keep the order of `extents`."""
    if not ranges:
        return
    rows, weights = np.array([(it.rows, it.weight) for it in extents], np.int64).T
    counts = np.clip(weights // PIECE_BYTES, 1, rows)
    owners, numbers = np.repeat(np.arange(len(extents)), counts), value_places(0, counts)
    if seed is None:
        firsts = np.arange(len(owners) + 1)
    else:
        turns = _turns(extents, seed := _seed(seed, epoch))[owners]
        order = np.lexsort((turns, (2 * numbers + 1) / counts[owners], turns // _OPEN_EXTENTS))
        owners, numbers = owners[order], numbers[order]
        filled = np.cumsum((weights // counts)[owners])
        even_share = filled[-1] // -(-filled[-1] // WINDOW_BYTES) + 1
        firsts = np.flatnonzero(np.diff((filled - 1) // even_share, prepend=-1, append=-1))
    starts, stops = (rows[owners] * (numbers + it) // counts[owners] for it in (0, 1))
    edges = edges_of(stops - starts)[firsts]
    for number, parts in groupby(_overlaps(edges, ranges), lambda it: it[0]):
        held = (it[firsts[number] : firsts[number + 1]].tolist() for it in (owners, starts, stops))
        pieces = [Piece(extents[owner], start, stop) for owner, start, stop in zip(*held, strict=True)]
        yield Window(pieces, [it[1:] for it in parts], None if seed is None else _seed(seed, number))


def _overlaps(edges: Numbers, ranges: Ranges) -> Iterator[tuple[int, int, int]]:
    """Each part of a range, as its window and its places in that."""
    for start, stop in ranges:
        for number in range(edges.searchsorted(start, "right") - 1, edges.searchsorted(stop)):
            first, last = edges[number : number + 2].tolist()
            yield number, max(start, first) - first, min(stop, last) - first
