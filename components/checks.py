"""Asks TFDV about a span, with allowances for what chance alone does to a sample."""

import copy
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2, statistics_pb2

from headwater.dataset.statistics import common_stats, features_in
from headwater.options.validation_rules import ValidationRules

Splits = Mapping[str, Any]  # Name -> DatasetFeatureStatisticsList.
# A column with a value seen less often than either probably has values not seen yet.
_RARE_COUNT, _RARE_SHARE = 5, 0.001


def schema_for(splits: Splits, earlier: Any = None) -> Any:
    """A schema that every split fits: `earlier` relaxed as far as needed, or else a new one."""
    schema = earlier
    for statistics in sorted(splits.values(), key=_rows, reverse=True):
        if schema is None:
            schema = tfdv.infer_schema(statistics)
        elif _rows(statistics):
            schema = tfdv.update_schema(schema, statistics)
    return schema


def drop_empty_additions(splits: Splits, schema: Any) -> None:
    """A column that is added to a table shows in all its old spans too. It is new once it has a value."""
    known = {it.name for it in schema.feature}
    known |= {name for split in splits.values() for name, it in features_in(split).items() if _count(it)}
    for features in (it.datasets[0].features for it in splits.values()):
        for at in reversed(range(len(features))):
            if features[at].path.step[0] not in known:
                del features[at]


def find_anomalies(
    splits: Splits,
    before: Splits,
    schema: Any,
    curated: bool,
    rules: ValidationRules,
    split_by: Collection[str] = (),
) -> Any:
    """Each split's Anomalies: against the schema, the same split of `before`, and the training split.

    The splits are meant to differ in the columns `split_by`.
    """
    reference = "train" if "train" in splits else next(iter(splits))
    counters = _counters(splits)
    result = {}
    for name, statistics in splits.items():
        expected = schema if curated else _lenient(schema, before or splits, statistics, rules)
        found = result[name] = tfdv.validate_statistics(statistics, expected)
        peer = None if name == reference else splits[reference]
        for title, other, spared in (
            ("Drift from the span before", before.get(name), counters),
            (f"Skew from the {reference} split", peer, {*counters, *split_by}),
        ):
            for feature, difference in _differences(statistics, other, rules) if other else ():
                if feature not in spared:
                    info = found.anomaly_info[feature]
                    info.path.step[:], info.severity = [feature], anomalies_pb2.AnomalyInfo.ERROR
                    info.description = f"{info.description} {title}: {difference}".strip()
                    info.short_description = f"{info.short_description}. {title}".removeprefix(". ")
        for key, info in list(found.anomaly_info.items()):
            if {key, *info.path.step[:1]} & set(rules.exempt):
                del found.anomaly_info[key]
    return result


def _rows(statistics: Any) -> int:
    return int(statistics.datasets[0].num_examples)


def _across(splits: Splits, name: str) -> list[Any]:
    return [it for split in splits.values() for it in split.datasets[0].features if it.path.step[0] == name]


def _count(feature: Any) -> int:
    return int(common_stats(feature).tot_num_values)


def _counters(splits: Splits) -> set[str]:
    """Integer columns that span about as many numbers as they have values, as row numbers do."""
    found = set()
    for name in {name for split in splits.values() for name in features_in(split)}:
        if parts := [it for it in _across(splits, name) if it.type == it.INT and _count(it)]:
            width = max(it.num_stats.max for it in parts) - min(it.num_stats.min for it in parts) + 1
            if 1 <= width / sum(map(_count, parts)) <= 1.01:
                found.add(name)
    return found


def _lenient(inferred: Any, source: Splits, statistics: Any, rules: ValidationRules) -> Any:
    """An inferred schema knows only a sample, so what was rare there may be absent or new here."""
    schema, present = copy.deepcopy(inferred), features_in(statistics)
    for feature in schema.feature:
        parts = _across(source, feature.name)
        seen = sum(map(_count, parts))
        if feature.presence.min_fraction < 1 and seen * _rows(statistics) < 10 * sum(
            map(_rows, source.values())
        ):
            feature.presence.min_count = 0
        counts: Counter[str] = Counter()
        for part in parts:
            counts.update({it.label: it.sample_count for it in part.string_stats.rank_histogram.buckets})
        rare = sum(count for count in counts.values() if count < max(_RARE_COUNT, _RARE_SHARE * seen))
        if rare and feature.HasField("domain") and feature.name in present:
            share = rare / seen
            allowed = rules.new_values + share + 4 * math.sqrt(share / max(_count(present[feature.name]), 1))
            feature.distribution_constraints.min_domain_mass = max(0, 1 - allowed)
    return schema


def _differences(statistics: Any, other: Any, rules: ValidationRules) -> Iterator[tuple[str, str]]:
    """The features whose distributions TFDV finds too far apart, each with a sentence."""
    schema, sentences = schema_pb2.Schema(), {}
    sides = [statistics_pb2.DatasetFeatureStatisticsList() for _ in range(2)]
    for side, source in zip(sides, (statistics, other), strict=True):
        side.datasets.add(num_examples=_rows(source))
    theirs = features_in(other)
    for name, feature in features_in(statistics).items():
        pair = copy.deepcopy([feature, theirs.get(name)])
        if pair[1] is None or feature.type != pair[1].type or not all(map(_count, pair)):
            continue
        chance = sum(1 / _count(it) for it in pair)
        if feature.type == feature.STRING:
            comparator = schema.feature.add(name=name, type=schema_pb2.BYTES).drift_comparator
            comparator.infinity_norm.threshold = rules.categorical_threshold + 2 * math.sqrt(chance)
            sentences[name] = "a value's share has changed by {:.0%}, and the limit is {:.0%}."
        elif _share_buckets(pair):
            kind = schema_pb2.INT if feature.type == feature.INT else schema_pb2.FLOAT
            comparator = schema.feature.add(name=name, type=kind).drift_comparator
            comparator.jensen_shannon_divergence.threshold = rules.numeric_threshold + 10 * chance
            sentences[name] = (
                f"the values have shifted, with a median of {feature.num_stats.median:g} against "
                f"{pair[1].num_stats.median:g}. The divergence is {{:.2f}}, and the limit is {{:.2f}}."
            )
        else:
            continue
        for side, it in zip(sides, pair, strict=True):
            side.datasets[0].features.append(it)
    if sentences:
        for info in tfdv.validate_statistics(sides[0], schema, previous_statistics=sides[1]).drift_skew_info:
            for it in info.drift_measurements:
                if it.value > it.threshold:
                    yield info.path.step[0], sentences[info.path.step[0]].format(it.value, it.threshold)


def _share_buckets(pair: list[Any]) -> bool:
    """Cuts both histograms at the deciles, if there are any: one outlier moves equal-width buckets."""
    deciles = []
    for feature in pair:
        buckets = [b for it in feature.num_stats.histograms if it.type == it.QUANTILES for b in it.buckets]
        if not buckets:
            return False
        deciles.append([buckets[0].low_value, *(it.high_value for it in buckets)])
    edges = np.unique([edge for it in deciles for edge in it[1:-1]])
    for feature, own in zip(pair, deciles, strict=True):
        shares = np.diff(np.interp(edges, own, np.linspace(0, 1, len(own))), prepend=0, append=1)
        nans = feature.num_stats.histograms[0].num_nan
        del feature.num_stats.histograms[:]
        histogram = feature.num_stats.histograms.add(num_nan=nans)
        for at, share in enumerate(shares):
            histogram.buckets.add(
                low_value=at, high_value=at + 1, sample_count=share * (_count(feature) - nans)
            )
    return True
