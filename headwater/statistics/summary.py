"""The summaries of every feature in every split."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from headwater.encode.columns import Column
from headwater.statistics.numbers import NumberSummary
from headwater.statistics.strings import StringSummary

Numbers = NDArray[np.int64]


def _capacity(features: int) -> int:
    """The points or strings to keep of one feature. A very wide table keeps fewer, to bound the whole."""
    return min(max(2**20 // max(features, 1), 1024), 16_384)


@dataclass
class FeatureSummary:
    lengths: NumberSummary = field(default_factory=NumberSummary)  # Of the rows in which it is present.
    numbers: NumberSummary = field(default_factory=NumberSummary)
    strings: StringSummary = field(default_factory=StringSummary)


@dataclass
class SplitSummary:
    rows: int = 0
    features: dict[str, FeatureSummary] = field(default_factory=dict)

    def add(self, other: "SplitSummary") -> None:
        self.rows += other.rows
        capacity = _capacity(len(other.features))
        for name, more in other.features.items():
            if (own := self.features.setdefault(name, more)) is not more:
                own.lengths.add(more.lengths, capacity // 4)
                own.numbers.add(more.numbers, capacity // 4)
                if more.strings.count:
                    own.strings.add(more.strings, capacity)


Statistics = dict[int, SplitSummary]  # By the split's number.


def merge_statistics(total: Statistics, more: Statistics) -> None:
    for split, summary in more.items():
        total.setdefault(split, SplitSummary()).add(summary)


def summarize(columns: Mapping[str, Column], splits: Numbers, typed_missing: bool, seed: int) -> Statistics:
    statistics, capacity = {}, _capacity(len(columns))
    for split in np.flatnonzero(np.bincount(splits)).tolist():
        rows = np.flatnonzero(splits == split)
        features = {name: _summarize(it, rows, typed_missing, capacity, seed) for name, it in columns.items()}
        statistics[split] = SplitSummary(len(rows), features)
    return statistics


def _summarize(
    column: Column, rows: Numbers, typed_missing: bool, capacity: int, seed: int
) -> FeatureSummary:
    """As TFDV sees the records, in which an empty list is present and a feature without a kind is not."""
    summary, is_complete = FeatureSummary(), column.present is None or column.present.all()
    picked = rows if is_complete or column.present is None else rows[column.present[rows]]
    empty = len(rows) - len(picked) if typed_missing and column.kind else 0
    if column.row_splits is None:
        summary.lengths = NumberSummary.of_zeros_and_ones(empty, len(picked))
    else:
        starts = column.row_splits[picked]
        lengths = column.row_splits[picked + 1] - starts
        summary.lengths = NumberSummary.of(np.append(lengths, np.zeros(empty)), capacity // 4, seed)
        picked = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    if len(picked) and column.kind == "bytes":
        summary.strings = StringSummary.of(column.values, picked, capacity)
    elif len(picked):
        values = column.values.take(picked).astype(np.float64)
        summary.numbers = NumberSummary.of(values, capacity // 4, seed)
    return summary
