"""A summary of strings: the most frequent (Misra-Gries), and the least hashes, to count the distinct."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headwater._util.arrays import Numbers
from headwater.engine.statistics.distinct import UNWEIGHTED, Doubles, distinct
from headwater.engine.statistics.numbers import total_weight
from headwater.kernels.buffers import Strings
from headwater.kernels.counting import hash_strings

_KEPT_HASHES = 16_384
_LONGEST_RANKED = 1024  # On average. Longer values are blobs or documents.


class Ranked(NamedTuple):
    values: Strings
    hashes: Numbers
    counts: Numbers  # Never too high.
    scores: Numbers  # The counts, less what each cut took from all. They decide who stays.


def _top(
    values: Strings, places: Numbers, hashes: Numbers, counts: Numbers, scores: Numbers, most: int
) -> Ranked:
    if len(places) > most:
        cut = np.partition(scores, -most - 1)[-most - 1]
        above = np.flatnonzero(scores > cut)
        kept = np.concatenate([above, np.flatnonzero(scores == cut)[: most - len(above)]])
        places, hashes, counts, scores = places[kept], hashes[kept], counts[kept], scores[kept] - cut
    return Ranked(values.take(places), hashes, counts, scores)


def _grouped(hashes: Numbers, weights: NDArray[Any] | None = None) -> tuple[Numbers, NDArray[Any]]:
    """Where each hash first appears, and its count or the sum of its weights."""
    floats = UNWEIGHTED if weights is None else np.ascontiguousarray(weights, np.float64)
    found = distinct(hashes, 1024, floats) or distinct(
        hashes, len(hashes), floats
    )  # A small table is faster.
    assert found is not None
    return found[0], found[1].astype(np.int64 if weights is None else weights.dtype)


def _smallest(hashes: Numbers) -> Numbers:
    return (
        hashes
        if len(hashes) <= _KEPT_HASHES
        else np.partition(hashes, _KEPT_HASHES - 1)[:_KEPT_HASHES].copy()
    )


def _is_text(value: bytes) -> bool:
    return value.decode(errors="ignore").encode() == value


@dataclass
class StringSummary:
    count: int = 0
    size: int = 0
    is_blob: bool = False
    parts: list[Ranked] = field(default_factory=list)
    smallest_hashes: Numbers = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of(
        cls, strings: Strings, picked: Numbers, most: int, weights: Doubles | None = None
    ) -> "StringSummary":
        """With `weights`, its counts are sums of those."""
        summary = cls(
            len(picked), int(strings.offsets[1:].take(picked).sum() - strings.offsets.take(picked).sum())
        )
        if not len(picked):
            return summary
        if weights is not None:
            summary.count = total_weight(weights)
        summary.is_blob = summary.size > _LONGEST_RANKED * len(picked) or not _is_text(strings[picked[0]])
        if not summary.is_blob:
            hash_strings(strings.data, strings.offsets, picked, hashes := np.empty(len(picked), np.int64))
            firsts, counts = _grouped(hashes, weights)
            summary.parts = [_top(strings, picked[firsts], hashes[firsts], counts, counts, most)]
            summary.smallest_hashes = _smallest(hashes[firsts])
        return summary

    def add(self, other: "StringSummary", most: int) -> None:
        self.count, self.size = self.count + other.count, self.size + other.size
        self.is_blob |= other.is_blob
        self.parts = [] if self.is_blob else self.parts + other.parts
        hashes = np.concatenate([self.smallest_hashes, other.smallest_hashes])
        self.smallest_hashes = _smallest(hashes[_grouped(hashes)[0]])
        if len(self.parts) > 64 or sum(len(part.hashes) for part in self.parts) > 2 * most:
            self.parts = [self.ranked(most)]

    def ranked(self, most: int) -> Ranked:
        values, *columns = zip(*self.parts, strict=True)
        hashes, counts, scores = map(np.concatenate, columns)
        (firsts, counts), (_, scores) = _grouped(hashes, counts), _grouped(hashes, scores)
        offsets = np.cumsum(np.concatenate([[0], *(np.diff(it.offsets) for it in values)]))
        joined = Strings(np.concatenate([it.data for it in values]), offsets)
        return _top(joined, firsts, hashes[firsts], counts, scores, most)

    def distinct_count(self) -> int:
        if len(self.smallest_hashes) < _KEPT_HASHES:
            return len(self.smallest_hashes)
        covered = (int(self.smallest_hashes.max()) + 2**63) / 2**64
        return min(round((_KEPT_HASHES - 1) / covered), self.count)
