"""The summaries of every feature in every split."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from headwater._util.arrays import Numbers, value_places
from headwater.engine.encode.columns import Column
from headwater.engine.statistics.numbers import NumberSummary
from headwater.engine.statistics.strings import StringSummary
from headwater.kernels.counting import pick_numbers, pick_present

S = TypeVar("S", NumberSummary, StringSummary)

_MOST_KEPT = 16_384
_NO_INTEGERS, _NO_FLOATS = np.empty(0, np.int64), np.empty(0, np.float32)


def capacity_for(features: int) -> int:
    """The points or strings to keep of one feature. A very wide table keeps fewer, to bound the whole."""
    return min(max(2**20 // max(features, 1), 1024), _MOST_KEPT)


@dataclass
class FeatureSummary:
    empty_rows: int = 0
    single_rows: int = 0
    list_lengths: NumberSummary | None = None  # Of the other rows in which it is present.
    numbers: NumberSummary | None = None
    strings: StringSummary | None = None

    def add(self, other: "FeatureSummary", capacity: int) -> None:
        self.empty_rows += other.empty_rows
        self.single_rows += other.single_rows
        self.list_lengths = _sum(self.list_lengths, other.list_lengths, capacity // 4)
        self.numbers = _sum(self.numbers, other.numbers, capacity // 4)
        self.strings = _sum(self.strings, other.strings, capacity)

    def lengths(self) -> NumberSummary:
        """Of all rows in which it is present."""
        lengths = NumberSummary.of_zeros_and_ones(self.empty_rows, self.single_rows)
        lengths.add(self.list_lengths or NumberSummary(), _MOST_KEPT)
        return lengths


def _sum(total: S | None, more: S | None, capacity: int) -> S | None:
    if total and more:
        total.add(more, capacity)
    return total or more


@dataclass
class SplitSummary:
    rows: int = 0
    features: dict[str, FeatureSummary] = field(default_factory=dict)

    def add(self, other: "SplitSummary") -> None:
        self.rows += other.rows
        capacity = capacity_for(len(other.features))
        for name, more in other.features.items():
            if (own := self.features.setdefault(name, more)) is not more:
                own.add(more, capacity)


Statistics = dict[int, SplitSummary]  # By the split's number.


def merge_statistics(total: Statistics, more: Statistics) -> None:
    for split, summary in more.items():
        total.setdefault(split, SplitSummary()).add(summary)


def summarize(columns: Mapping[str, Column], splits: Numbers, typed_missing: bool, seed: int) -> Statistics:
    return {
        split: summarize_rows(columns, np.flatnonzero(splits == split), typed_missing, seed)
        for split in np.flatnonzero(np.bincount(splits)).tolist()
    }


def summarize_rows(
    columns: Mapping[str, Column], rows: Numbers, typed_missing: bool, seed: int
) -> SplitSummary:
    capacity = capacity_for(len(columns))
    features = {name: _summarize(it, rows, typed_missing, capacity, seed) for name, it in columns.items()}
    return SplitSummary(len(rows), features)


def _present_rows(column: Column, rows: Numbers) -> Numbers:
    if column.present is None or column.present.all():
        return rows
    picked = np.empty_like(rows)
    return picked[: pick_present(column.present.view(np.uint8), rows, picked)]


def _summarize(
    column: Column, rows: Numbers, typed_missing: bool, capacity: int, seed: int
) -> FeatureSummary:
    """As TFDV sees the records, in which an empty list is present and a feature without a kind is not."""
    picked, splits = _present_rows(column, rows), column.row_splits
    summary, count = (
        FeatureSummary(len(rows) - len(picked) if typed_missing and column.kind else 0),
        len(picked),
    )
    if splits is None:
        summary.single_rows = count
    else:
        lengths = splits[1:].take(picked) - splits.take(picked)
        count = int(lengths.sum())
        if lengths.max(initial=0) > 1:
            summary.list_lengths = NumberSummary.of(lengths.astype(np.float64), capacity // 4, seed)
        else:  # As in most imported records.
            summary.empty_rows, summary.single_rows = summary.empty_rows + len(picked) - count, count
    if count and column.kind == "bytes":
        if splits is not None:
            picked = value_places(splits[picked], lengths)
        summary.strings = StringSummary.of(column.values, picked, capacity)
    elif count:
        whole, floats = (
            (column.values, _NO_FLOATS) if column.kind == "int64" else (_NO_INTEGERS, column.values)
        )
        pick_numbers(
            whole, floats, _NO_INTEGERS if splits is None else splits, picked, values := np.empty(count)
        )
        summary.numbers = NumberSummary.of(values, capacity // 4, seed)
    return summary
