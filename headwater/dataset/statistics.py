"""Finds things in a DatasetFeatureStatisticsList."""

from typing import Any


def features_in(statistics: Any) -> dict[str, Any]:
    """The FeatureNameStatistics of all rows, by the features' names."""
    return {it.path.step[0]: it for it in statistics.datasets[0].features}


def common_stats(feature: Any) -> Any:
    return getattr(feature, feature.WhichOneof("stats")).common_stats
