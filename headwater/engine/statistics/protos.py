"""Writes summaries as TFDV's DatasetFeatureStatisticsList, with TFDV's default bucket counts."""

import math
import sys
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from tensorflow_metadata.proto.v0 import statistics_pb2 as pb

from headwater import storage
from headwater.dataset.manifest import Kind, statistics_path
from headwater.engine.statistics.distinct import Doubles
from headwater.engine.statistics.numbers import NumberSummary
from headwater.engine.statistics.strings import StringSummary
from headwater.engine.statistics.summary import FeatureSummary, SplitSummary, Statistics

_BUCKETS, _TOP_VALUES, _RANKS = 10, 20, 1000
_NOT_TEXT = "__BYTES_VALUE__"  # What TFDV shows for a value that is not UTF-8.


def write_statistics(
    folder: str, splits: Sequence[str], kinds: Mapping[str, Kind | None], statistics: Statistics
) -> None:
    for number, split in enumerate(splits):
        data = to_proto(kinds, statistics.get(number, SplitSummary())).SerializeToString(deterministic=True)
        storage.write(storage.join(folder, statistics_path(split)), data)


def to_proto(kinds: Mapping[str, Kind | None], summary: SplitSummary) -> Any:
    """Of a dataset's split. Its rows may all come from segments that lack some feature."""
    result = pb.DatasetFeatureStatisticsList()
    missing = dict.fromkeys(kinds if summary.rows else (), FeatureSummary())
    fill_dataset(result.datasets.add(), kinds, SplitSummary(summary.rows, missing | summary.features))
    return result


def fill_dataset(dataset: Any, kinds: Mapping[str, Kind | None], summary: SplitSummary) -> None:
    dataset.num_examples = summary.rows
    for name, kind in kinds.items():
        if name in summary.features:
            feature = dataset.features.add(path={"step": [name]})
            _fill_feature(feature, kind, summary.features[name], summary.rows)


def fill_weighted(dataset: Any, summary: SplitSummary) -> None:
    """Adds the weighted figures to a dataset that has the plain ones."""
    dataset.weighted_num_examples = summary.rows
    for feature in dataset.features:
        own, stats = summary.features[feature.path.step[0]], getattr(feature, feature.WhichOneof("stats"))
        numbers, strings = own.numbers or NumberSummary(), own.strings or StringSummary()
        common = stats.common_stats.weighted_common_stats
        common.num_non_missing, common.num_missing = own.single_rows, summary.rows - own.single_rows
        common.tot_num_values = _value_count(numbers, strings)
        common.avg_num_values = common.tot_num_values / own.single_rows if own.single_rows else 0
        if feature.HasField("num_stats"):
            _fill_distribution(stats.weighted_numeric_stats, numbers)
        elif strings.parts:
            _fill_ranks(stats.weighted_string_stats, strings)


def _value_count(numbers: NumberSummary, strings: StringSummary) -> int:
    return strings.count + numbers.count + numbers.nans + sum(numbers.infinities)


def _fill_feature(feature: Any, kind: Kind | None, summary: FeatureSummary, rows: int) -> None:
    lengths, numbers, strings = (
        summary.lengths(),
        summary.numbers or NumberSummary(),
        summary.strings or StringSummary(),
    )
    are_numbers = kind in ("int64", "float") and lengths.count
    feature.type = feature.STRING if not are_numbers else feature.INT if kind == "int64" else feature.FLOAT
    if are_numbers and not strings.count:  # Categorical integers are summarized as text.
        _fill_numbers(stats := feature.num_stats, numbers)
    else:
        _fill_strings(stats := feature.string_stats, strings)
    common = stats.common_stats
    common.num_non_missing, common.num_missing = lengths.count, rows - lengths.count
    if lengths.count:
        common.tot_num_values = _value_count(numbers, strings)
        common.min_num_values, common.max_num_values = int(lengths.low), int(lengths.high)
        common.avg_num_values = common.tot_num_values / lengths.count
        _fill_quantiles(common.num_values_histogram, lengths, *lengths.distribution())


def _fill_quantiles(histogram: Any, summary: NumberSummary, points: Doubles, weights: Doubles) -> None:
    ranks = np.searchsorted(np.cumsum(weights), np.arange(1, _BUCKETS) * summary.count / _BUCKETS, "right")
    histogram.type = pb.Histogram.QUANTILES
    for low, high in pairwise([summary.low, *points.take(ranks, mode="clip").tolist(), summary.high]):
        histogram.buckets.add(low_value=low, high_value=high, sample_count=summary.count / _BUCKETS)


def _fill_numbers(stats: Any, summary: NumberSummary) -> None:
    _fill_distribution(stats, summary)
    below, above = summary.infinities
    if summary.count or below or above:
        stats.min = -math.inf if below else summary.low
        stats.max = math.inf if above else summary.high
        stats.num_zeros = summary.zeros


def _fill_distribution(stats: Any, summary: NumberSummary) -> None:
    below, above = summary.infinities
    if not (summary.count or summary.nans or below or above):
        return
    standard, quantiles = (stats.histograms.add(num_nan=round(summary.nans)) for _ in range(2))
    quantiles.type = pb.Histogram.QUANTILES
    if below:
        standard.buckets.add(low_value=-math.inf, high_value=-math.inf, sample_count=below)
    if summary.count:
        stats.mean, stats.std_dev = summary.mean, math.sqrt(summary.squares / summary.count)
        points, weights = summary.distribution()
        _fill_quantiles(quantiles, summary, points, weights)
        stats.median = quantiles.buckets[_BUCKETS // 2].low_value
        edges = np.linspace(summary.low, summary.high, _BUCKETS + 1 if summary.high > summary.low else 2)
        # As in TFDV, a bucket holds its upper edge.
        counts = np.bincount(np.searchsorted(edges[1:-1], points), weights, len(edges) - 1)
        for (low, high), count in zip(pairwise(edges.tolist()), counts.tolist(), strict=True):
            standard.buckets.add(low_value=low, high_value=high, sample_count=count)
    if above:
        standard.buckets.add(low_value=math.inf, high_value=math.inf, sample_count=above)
    if below or above:
        stats.mean, stats.std_dev = sum([-math.inf] * bool(below) + [math.inf] * bool(above)), math.nan


def _fill_strings(stats: Any, summary: StringSummary) -> None:
    stats.avg_length = summary.size / max(summary.count, 1)
    if summary.parts:
        stats.unique, stats.invalid_utf8_count = summary.distinct_count(), _fill_ranks(stats, summary)


def _fill_ranks(stats: Any, summary: StringSummary) -> int:
    """Returns the count of the ranked values that are not UTF-8."""
    ranked, not_text = summary.ranked(sys.maxsize), 0
    best = np.argsort(-ranked.counts, kind="stable")[:_RANKS]
    best = best[ranked.counts[best] >= 1]  # As in TFDV, which leaves out what weighs less.
    pairs = zip(ranked.counts[best].tolist(), ranked.values.take(best).to_list(), strict=True)
    add_bucket = stats.rank_histogram.buckets.add
    for rank, (count, value) in enumerate(sorted(pairs, reverse=True)):
        try:
            label = value.decode()
        except UnicodeDecodeError:
            label = _NOT_TEXT
            not_text += count
        add_bucket(low_rank=rank, high_rank=rank, label=label, sample_count=count)
        if rank < _TOP_VALUES:
            stats.top_values.add(value=label, frequency=count)
    return not_text
