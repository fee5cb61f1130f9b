"""How many values each feature has in a row, as far as that is known for a whole dataset."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from headwater.dataset import Dataset
from headwater.dataset.statistics import common_stats, features_in


class Lengths(NamedTuple):
    least: int  # Of the rows that have a list.
    most: int | None  # None where it is unknown.
    may_be_null: bool

    @property
    def fixed(self) -> int | None:
        """The length of every list, unless that is 0."""
        return self.most if self.least == self.most and self.most else None


def _merged(parts: Sequence[Any]) -> Lengths:
    """`parts` has the common statistics of each split, or None where it lacks the feature."""
    found = [it for it in parts if it and it.num_non_missing]
    least = min((it.min_num_values for it in found), default=0)
    most = max((it.max_num_values for it in found), default=0)
    return Lengths(least, most, any(not it or it.num_missing for it in parts))


def lengths_of(dataset: Dataset) -> dict[str, Lengths]:
    """Every split counts, so that a feature has the same form in all."""
    features, splits = dataset.manifest.features, [name for name, rows in dataset.rows.items() if rows]
    if not dataset.manifest.statistics or not splits:
        return {
            it.name: Lengths(0, None, True) if it.depth else Lengths(int(it.missing == 0), 1, it.missing != 0)
            for it in features
        }
    found = [
        {name: common_stats(it) for name, it in features_in(dataset.statistics(split)).items()}
        for split in splits
    ]
    return {it.name: _merged([split.get(it.name) for split in found]) for it in features}
