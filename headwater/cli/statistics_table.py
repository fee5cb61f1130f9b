"""A DatasetFeatureStatisticsList, for people."""

from typing import Any

from rich.console import Console
from rich.table import Column, Table

from headwater.cli.summary import plain
from headwater.dataset.statistics import common_stats

_KINDS = {0: "int64", 1: "float"}  # By FeatureNameStatistics.Type.
_LONGEST_LABEL = 40


def print_statistics(statistics: Any) -> None:
    console = Console(highlight=False)
    for dataset in statistics.datasets:
        weight = f", with a weight of {dataset.weighted_num_examples:,g}" * bool(
            dataset.weighted_num_examples
        )
        console.print(plain(f"{dataset.name or 'All Examples'}: {dataset.num_examples:,} rows{weight}"))
        table = Table(
            "Feature",
            "Kind",
            "Values",
            *(Column(it, justify="right") for it in ("Missing", "Per row")),
            box=None,
            pad_edge=False,
        )
        for feature in dataset.features:
            common = common_stats(feature)
            kind = _KINDS.get(feature.type, "bytes") if common.num_non_missing else ""
            lengths = " to ".join(f"{it:,}" for it in sorted({common.min_num_values, common.max_num_values}))
            table.add_row(
                *map(
                    plain, (feature.path.step[0], kind, _values(feature), f"{common.num_missing:,}", lengths)
                )
            )
        console.print(table)


def _values(feature: Any) -> str:
    numbers, strings = feature.num_stats, feature.string_stats
    if numbers.histograms and numbers.histograms[0].buckets:
        weighted = numbers.weighted_numeric_stats
        more = f", weighted {weighted.mean:.6g}" * bool(weighted.histograms)
        digits = 7 if feature.type == feature.FLOAT else 16  # All that float32 has, and a double.
        return f"{numbers.min:.{digits}g} to {numbers.max:.{digits}g}, mean {numbers.mean:.6g}{more}"
    if strings.top_values:
        return f"{strings.unique:,} distinct, most often {strings.top_values[0].value[:_LONGEST_LABEL]!r}"
    return f"{strings.avg_length:,.0f} bytes on average" if strings.avg_length else ""
