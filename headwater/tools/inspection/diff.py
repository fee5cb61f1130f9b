"""What differs between two datasets."""

import json
import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from headwater.dataset import Dataset
from headwater.dataset.manifest import Manifest
from headwater.dataset.split_history import HASHING_OPTIONS, split_history_of
from headwater.dataset.statistics import features_in

_MOST_MOVED = 10
_SPLIT_OPTIONS = (*HASHING_OPTIONS, "split", "feature_order", "missing")


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {name: [old.get(name), new.get(name)] for name in {**old, **new} if old.get(name) != new.get(name)}


def compare(old: Dataset, new: Dataset) -> dict[str, Any]:
    before, after = ({it.uri: it.fingerprint for it in side.manifest.inputs} for side in (old, new))
    options = (
        {name: it for name, it in side.manifest.config.items() if name != "output"} for side in (old, new)
    )
    return {
        "inputs": {
            "added": [uri for uri in after if uri not in before],
            "changed": [uri for uri in after if before.get(uri, after[uri]) != after[uri]],
            "gone": [uri for uri in before if uri not in after],
        },
        "options": _changes(*options),
        "rows": _changes(old.rows, new.rows),
        "types": _changes(_types(old.manifest), _types(new.manifest)),
        "split_changes": _split_changes(old.manifest, new.manifest),
        "moved": _most_moved(old, new),
    }


def _types(manifest: Manifest) -> dict[str, str]:
    times = manifest.time_types()
    return {it.name: times.get(it.name) or it.kind or "no values" for it in manifest.features}


def _split_changes(old: Manifest, new: Manifest) -> list[str]:
    """Why a row that both datasets hold may be in different splits. With no reason, none is."""
    reasons = [
        f"{option} differs"
        for option in _SPLIT_OPTIONS
        if json.dumps(old.config.get(option)) != json.dumps(new.config.get(option))
    ]
    places = {it.uri: it.split for it in old.inputs}
    reasons += [
        f"{it.uri} is in another input split" for it in new.inputs if places.get(it.uri, it.split) != it.split
    ]
    if new.config.get("split_range") or (new.config.get("input_split") and not new.config.get("split")):
        return reasons
    if old.rules_version != new.rules_version:
        reasons.append("another release's rules read the input")
    if new.config.get("stratify") and old.id != new.id:
        return [*reasons, "stratify moves rows to keep its shares exact"]
    keys = new.config.get("split_by") or new.config.get("context_columns")
    before, after = split_history_of(old), split_history_of(new)
    for name in keys or before.types:
        one, other = before.types.get(name, []), after.types.get(name, [])
        if one[: len(other)] != other[: len(one)]:
            reasons.append(f"{name} was hashed as another type")
    for span in () if keys else sorted({*old.spans} & {*new.spans}):
        names = [
            next((set(it.names) for it in side.columns if span in it.spans), None) for side in (before, after)
        ]
        if names[0] != names[1]:
            reasons.append(f"span {span} was hashed with other columns")
    return reasons


def _most_moved(old: Dataset, new: Dataset) -> list[dict[str, Any]]:
    """In the first split that both have. A distance runs from 0 for alike to 1 for nothing in common."""
    split = next((name for name, rows in old.rows.items() if rows and new.rows.get(name)), None)
    if split is None or not (old.manifest.statistics and new.manifest.statistics):
        return []
    before, after = (features_in(side.statistics(split)) for side in (old, new))
    distances = {name: _distance(before[name], after[name]) for name in before if name in after}
    ranked = sorted(distances, key=lambda name: -distances[name])[:_MOST_MOVED]
    return [
        {"feature": name, "split": split, "distance": round(distances[name], 4)}
        for name in ranked
        if distances[name] > 1e-9
    ]


def _distance(old: Any, new: Any) -> float:
    """The largest gap between the shares of any one string, or of the numbers up to any one point."""
    if old.HasField("num_stats") != new.HasField("num_stats"):
        return 1.0
    if old.HasField("string_stats"):
        first, second = (_shares(it.string_stats) for it in (old, new))
        return max((abs(first.get(it, 0) - second.get(it, 0)) for it in {*first, *second}), default=0.0)
    low, high = (_deciles(it.num_stats) for it in (old, new))
    if not low or not high:
        return float(low != high)
    return max(abs(_share_up_to(low, point) - _share_up_to(high, point)) for point in low + high)


def _shares(stats: Any) -> dict[str, float]:
    return {
        it.label: it.sample_count / stats.common_stats.tot_num_values for it in stats.rank_histogram.buckets
    }


def _deciles(stats: Any) -> list[float]:
    buckets = stats.histograms[1].buckets if stats.histograms else []
    return [it.low_value for it in buckets] + [it.high_value for it in buckets[-1:]]


def _share_up_to(edges: list[float], point: float) -> float:
    parts = (
        1.0 if point >= high else max(point - low, 0) / ((high - low) or math.inf)
        for low, high in pairwise(edges)
    )
    return sum(parts) / (len(edges) - 1)
