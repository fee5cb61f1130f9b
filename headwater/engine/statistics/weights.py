"""Summaries in which each row counts as its weight. Every count in them is a sum of weights."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from headwater._util.arrays import value_places
from headwater.engine.encode.columns import Column
from headwater.engine.statistics.distinct import Doubles
from headwater.engine.statistics.numbers import NumberSummary, total_weight
from headwater.engine.statistics.strings import StringSummary
from headwater.engine.statistics.summary import FeatureSummary, SplitSummary, capacity_for


def summarize_weighted(
    columns: Mapping[str, Column], rows: NDArray[np.int64], weights: Doubles
) -> SplitSummary:
    capacity = capacity_for(len(columns))
    features = {name: _summarize(it, rows, weights, capacity) for name, it in columns.items()}
    return SplitSummary(total_weight(weights[rows]), features)


def _summarize(column: Column, rows: NDArray[np.int64], weights: Doubles, capacity: int) -> FeatureSummary:
    places = rows if column.present is None else rows[column.present[rows]]
    weights = weights[places]
    summary = FeatureSummary(single_rows=total_weight(weights))
    if (splits := column.row_splits) is not None:
        weights = np.repeat(weights, lengths := splits[places + 1] - splits[places])
        places = value_places(splits[places], lengths)
    if column.kind == "bytes":
        summary.strings = StringSummary.of(column.values, places, capacity, weights)
    elif column.kind:
        summary.numbers = NumberSummary.of_weighted(column.values[places], weights, capacity // 4)
    return summary
