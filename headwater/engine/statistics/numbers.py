"""A summary of numbers: exact moments, and weighted points that stand for their distribution."""

import math
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from headwater.engine.statistics.distinct import UNWEIGHTED, Doubles, distinct
from headwater.kernels.counting import draw_sample, keep_finite, moments

_GOLDEN = (math.sqrt(5) - 1) / 2


def total_weight(weights: Doubles) -> Any:
    """Stands where a plain summary has a count."""
    return float(weights.sum())


@dataclass
class NumberSummary:
    """NaNs and infinities are only counted. The rest describes the finite values."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0  # Of the distances from the mean.
    low: float = math.inf
    high: float = -math.inf
    zeros: int = 0
    nans: int = 0
    infinities: tuple[int, int] = (0, 0)  # Negative, positive.
    parts: list[tuple[Doubles, Doubles]] = field(default_factory=list)  # Points and their weights.
    _added_points: int = 0  # Since the parts were last thinned.

    @classmethod
    def of(cls, values: Doubles, most_points: int, seed: int) -> "NumberSummary":
        """Overwrites `values`."""
        # Where few values differ, the rest of the work is on those few.
        grouped, others = distinct(values.view(np.int64), most_points), np.zeros(3)
        points = values if grouped is None else values[grouped[0]]
        weights = UNWEIGHTED if grouped is None else grouped[1]
        kept = keep_finite(points, weights, others)
        nans, below, above = map(int, others.tolist())
        count, points, weights = len(values) - nans - below - above, points[:kept], weights[:kept]
        if not count:
            return cls(nans=nans, infinities=(below, above))
        mean, squares, low, high, zeros = moments(points, weights)
        if grouped is None:
            draw_sample(points, seed, points := np.empty(min(most_points, count)))
            weights = np.full(len(points), count / len(points))
        return cls(count, mean, squares, low, high, int(zeros), nans, (below, above), [(points, weights)])

    @classmethod
    def of_weighted(cls, values: NDArray[Any], weights: Doubles, most_points: int) -> "NumberSummary":
        """Its counts are sums of weights. A value whose weight is not positive is left out."""
        values, weights = values[weights > 0].astype(np.float64), weights[weights > 0]
        kept = keep_finite(values, weights, others := np.zeros(3))
        nans, below, above = cast(list[Any], others.tolist())
        summary = cls(nans=nans, infinities=(below, above))
        if kept:
            points, weights = values[:kept], weights[:kept]
            summary.mean, summary.squares, summary.low, summary.high, _ = moments(points, weights)
            summary.count, summary.parts = total_weight(weights), [(points, weights)]
            summary.parts = [summary._thinned(most_points)]
        return summary

    @classmethod
    def of_zeros_and_ones(cls, zeros: int, ones: int) -> "NumberSummary":
        if not (count := zeros + ones):
            return cls()
        parts = [(np.array([0.0, 1.0]), np.array([zeros, ones], np.float64))]
        return cls(
            count, ones / count, zeros * ones / count, float(not zeros), float(ones > 0), zeros, parts=parts
        )

    def add(self, other: "NumberSummary", most_points: int) -> None:
        if other.count:
            total, gap = self.count + other.count, other.mean - self.mean
            self.squares += other.squares + gap * gap * self.count * other.count / total
            self.count, self.mean = total, self.mean + gap * (other.count / total)
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.zeros, self.nans = self.zeros + other.zeros, self.nans + other.nans
        self.infinities = (self.infinities[0] + other.infinities[0], self.infinities[1] + other.infinities[1])
        self.parts += other.parts
        self._added_points += sum(len(points) for points, _ in other.parts)
        if len(self.parts) > 64 or self._added_points > 3 * most_points:
            self.parts, self._added_points = [self._thinned(most_points)], 0

    def distribution(self) -> tuple[Doubles, Doubles]:
        """The distinct points in order, and their weights."""
        points, weights = map(np.concatenate, zip(*self.parts, strict=True))
        points, numbers = np.unique(points, return_inverse=True)
        return points, np.asarray(np.bincount(numbers, weights), np.float64)

    def _thinned(self, most_points: int) -> tuple[Doubles, Doubles]:
        points, weights = self.distribution()
        if len(points) <= 2 * most_points:
            return points, weights
        # The grid starts elsewhere each time, so that the errors of many thinnings cancel.
        step = self.count / most_points
        ranks = (np.arange(most_points) + self.count * _GOLDEN % 1) * step
        return points.take(np.searchsorted(np.cumsum(weights), ranks), mode="clip"), np.full(
            most_points, step
        )
