"""Puts one feature's stored statistics, from several splits and an earlier span, on a common scale."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headwater.dataset.statistics import common_stats
from headwater.tools.reporting.words import number, percent, roughly

Doubles = NDArray[np.float64]
_BINS, _LABELLED_BINS, _TOP_STRINGS = 12, 8, 5
_CROWDED = 0.3  # The share of values above which a bucket's shape is worth taking from the deciles.


@dataclass
class Chart:
    """`shares` has a row for each split, and like `earlier` a column for each label."""

    form: str = "none"  # Or bins, or ranks.
    labels: list[str] = field(default_factory=list)
    shares: list[list[float]] = field(default_factory=list)
    earlier: list[float] = field(default_factory=list)
    axis: list[str] = field(default_factory=list)  # For ranks, each share of the whole dataset.
    facts: dict[str, str] = field(default_factory=dict)

    @property
    def peak(self) -> float:
        return max(share for row in [*self.shares, self.earlier] for share in row) or 1.0


def _side(feature: Any, name: str) -> Any:
    return getattr(feature, name) if feature is not None and feature.HasField(name) else None


def missing_share(features: Sequence[Any], depth: int, rows: int) -> float:
    """A missing scalar is stored as an empty list, which TFDV counts as present."""
    counts = [common_stats(it) for it in features if it is not None]
    present = sum(it.num_non_missing if depth else it.tot_num_values for it in counts)
    return max(1 - present / rows, 0) if rows else 0.0


def chart_of(
    splits: Sequence[Any], earlier: Sequence[Any], kind: str | None, depth: int, shows_values: bool = True
) -> Chart:
    """Takes each split's FeatureNameStatistics, or None. The earlier span's splits are pooled."""
    name = "string_stats" if kind == "bytes" else "num_stats"
    now, before = ([_side(it, name) for it in side] for side in (splits, earlier))
    spell = number if shows_values else roughly
    chart = _ranks(now, before) if kind == "bytes" else _bins(now, before, kind == "int64", spell)
    if chart.form == "ranks" and not shows_values:
        chart.labels = [f"value {rank}" for rank, _ in enumerate(chart.labels, 1)]
    if depth and (counts := [it.common_stats for it in now if it and it.common_stats.num_non_missing]):
        least, most = min(it.min_num_values for it in counts), max(it.max_num_values for it in counts)
        chart.facts["list length"] = f"{least:,}" if least == most else f"{least:,} to {most:,}"
    return chart


def _ranks(now: list[Any], before: list[Any]) -> Chart:
    def shares(group: list[Any]) -> Counter[str]:
        total = sum(it.common_stats.tot_num_values for it in group if it)
        found: Any = Counter()
        for bucket in (bucket for it in group if it for bucket in it.rank_histogram.buckets):
            found[bucket.label] += bucket.sample_count / total
        return found

    if not (filled := [it for it in now if it and it.common_stats.tot_num_values]):
        return Chart()
    length = np.average(
        [it.avg_length for it in filled], weights=[it.common_stats.tot_num_values for it in filled]
    )
    facts = {"mean bytes": number(round(float(length), 1))}
    if not (pooled := shares(now)):
        return Chart(facts=facts)
    old = shares(before)
    labels = sorted(dict((pooled | old).most_common(_TOP_STRINGS)), key=lambda label: -pooled[label])
    distinct = max(len(pooled), *(it.unique for it in filled))
    is_whole = all(it.unique == len(it.rank_histogram.buckets) for it in filled)
    return Chart(
        "ranks",
        labels,
        [[split[label] for label in labels] for split in (shares([it]) for it in now)],
        [old[label] for label in labels] if old else [],
        [percent(pooled[label]) for label in labels],
        {"distinct": f"{'' if is_whole else '≥ '}{distinct:,}"} | facts,
    )


def _finite_buckets(stats: Any) -> list[Any]:
    buckets = stats.histograms[0].buckets if stats and stats.histograms else []
    return [it for it in buckets if math.isfinite(it.low_value) and math.isfinite(it.high_value)]


def _cumulative(stats: Any, whole: bool) -> tuple[Doubles, Doubles]:
    """Points, and how many values lie up to each: from the equal-width buckets, refined by the deciles."""
    buckets = _finite_buckets(stats)
    points = np.array([buckets[0].low_value, *(it.high_value for it in buckets)])
    counts = np.cumsum([0, *(it.sample_count for it in buckets)])
    if whole:  # Each integer owns the unit around it.
        points = np.append(points[0] - 0.5, np.floor(points[1:]) + 0.5)
    knots = list(zip(points, counts, strict=True))
    deciles = stats.histograms[1].buckets
    for rank, decile in enumerate(deciles[1:], 1):
        count = counts[-1] * rank / len(deciles)
        at = int(np.searchsorted(counts, count))
        if (
            counts[at] - counts[at - 1] > _CROWDED * counts[-1]
            and points[at - 1] <= decile.low_value <= points[at]
        ):
            knots.append((decile.low_value, count))
    points, counts = np.array(sorted(knots)).T
    return points, counts


def _edges(curves: list[tuple[Doubles, Doubles]], whole: bool) -> Doubles:
    """Long tails are left to the outer bins, or they would squeeze all else into one."""
    low, high = min(points[0] for points, _ in curves), max(points[-1] for points, _ in curves)
    if high - low > 2 * _BINS or not whole:
        bulk = np.array([np.interp([0.1, 0.9], counts / counts[-1], points) for points, counts in curves])
        if reach := 0.75 * np.ptp(bulk):
            low, high = max(low, bulk.min() - reach), min(high, bulk.max() + reach)
    if not whole:
        return np.linspace(low, high, _BINS + 1 if high > low else 2)
    low, step = np.floor(low + 0.5) - 0.5, max(np.ceil((high - low) / _BINS), 1)
    return low + step * np.arange(max(np.ceil((high - low) / step), 1) + 1)


def _bins(now: list[Any], before: list[Any], whole: bool, spell: Callable[[float], str]) -> Chart:
    histograms = [it.histograms[0] for it in now if it and it.histograms]
    odd = {
        "NaN": sum(it.num_nan for it in histograms),
        "infinite": sum(b.sample_count for it in histograms for b in it.buckets if math.isinf(b.low_value)),
    }
    facts = {name: f"{count:,.0f}" for name, count in odd.items() if count}
    new, old = (
        [_cumulative(it, whole) if _finite_buckets(it) else None for it in side] for side in (now, before)
    )
    if not any(new):
        return Chart(facts=facts)
    curves = [it for it in new + old if it]
    edges = _edges(curves, whole)

    def shares(group: list[Any]) -> list[float]:
        counts = np.zeros(len(edges) - 1)
        for points, totals in filter(None, group):
            counts += np.diff([0, *np.interp(edges[1:-1], points, totals), totals[-1]])
        return (counts / (counts.sum() or 1)).tolist()

    inset = 0.5 * whole
    least, most = min(points[0] for points, _ in curves), max(points[-1] for points, _ in curves)
    lows, highs = (
        [spell(it + inset) for it in edges[:-1]],
        [spell(min(it, most) - inset) for it in edges[1:]],
    )
    labels = [low if low == high else f"{low} to {high}" for low, high in zip(lows, highs, strict=True)]
    axis = [lows[0], highs[-1]]
    if least < edges[0]:
        labels[0] = axis[0] = f"≤ {highs[0]}"
    if most > edges[-1]:
        labels[-1] = axis[-1] = f"≥ {lows[-1]}"
    filled, weights = zip(
        *((it, curve[1][-1]) for it, curve in zip(now, new, strict=True) if curve), strict=True
    )
    summary = {
        "min": min(it.min for it in filled),
        "mean": sum(it.mean * weight for it, weight in zip(filled, map(float, weights), strict=True))
        / float(sum(weights)),
        "max": max(it.max for it in filled),
    }
    return Chart(
        "bins",
        labels,
        [shares([it]) for it in new],
        shares(old) if any(old) else [],
        labels if len(labels) <= _LABELLED_BINS and max(map(len, labels)) <= 4 else list(dict.fromkeys(axis)),
        {name: spell(value) for name, value in summary.items()} | facts,
    )
