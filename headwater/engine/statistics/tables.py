"""Statistics of decoded Examples, with TFDV's options for features, weights and slices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from tensorflow_metadata.proto.v0 import statistics_pb2 as pb

from headwater._util.arrays import edges_of
from headwater.dataset.manifest import Kind
from headwater.engine.encode.columns import KINDS, Column, absent_column
from headwater.engine.statistics.protos import fill_dataset, fill_weighted
from headwater.engine.statistics.slices import ALL_EXAMPLES, Slicing, items_of, slice_rows
from headwater.engine.statistics.summary import SplitSummary, summarize_rows
from headwater.engine.statistics.weights import summarize_weighted
from headwater.errors import DataError, UsageError, suggest
from headwater.kernels.buffers import Strings, validity, view

_MOST_SLICES = 10_000


@dataclass(frozen=True)
class StatisticsOptions:
    features: frozenset[str] | None = None  # None for all.
    categorical: frozenset[str] = frozenset()  # Integers that are ranked, as text is.
    weight: str | None = None
    slicings: Sequence[Slicing] | None = None  # With a list, even an empty one, each slice has a name.

    @property
    def needed(self) -> frozenset[str] | None:
        keys = [name for it in self.slicings or () for name in it]
        return None if self.features is None else self.features.union(keys, filter(None, [self.weight]))


@dataclass
class TableSummary:
    """What some rows came to, by slice."""

    kinds: dict[str, Kind | None] = field(default_factory=dict)
    plain: dict[str, SplitSummary] = field(default_factory=dict)
    weighted: dict[str, SplitSummary] = field(default_factory=dict)

    @classmethod
    def of(
        cls, lists: Mapping[str, pa.Array], rows: int, options: StatisticsOptions, seed: int
    ) -> "TableSummary":
        """`lists` has a large_list column for each feature, as the decoder makes them, or a plain one."""
        summary = cls({name: _kind_of(it) for name, it in lists.items()})
        columns = {
            name: _column(name, it, name in options.categorical)
            for name, it in lists.items()
            if options.features is None or name in options.features
        }
        weights = _weights(lists, options.weight) if options.weight else None
        slices = {ALL_EXAMPLES: np.arange(rows)}
        for slicing in options.slicings or ():
            slices.update(slice_rows(lists, slicing))
        _check_count(len(slices))
        for name, members in slices.items():
            summary.plain[name] = summarize_rows(columns, members, False, seed)
            if weights is not None:
                summary.weighted[name] = summarize_weighted(columns, members, weights)
        return summary

    def add(self, other: "TableSummary") -> None:
        for name, kind in other.kinds.items():
            if kind and (own := self.kinds.get(name)) not in (None, kind):
                raise DataError(
                    f"the feature {name!r} is {kind} here, but {own} in earlier records. Give it one kind."
                )
            self.kinds[name] = kind or self.kinds.get(name)
        for total, more in ((self.plain, other.plain), (self.weighted, other.weighted)):
            for name, summary in more.items():
                total.setdefault(name, SplitSummary()).add(summary)
        _check_count(len(self.plain))

    def to_proto(self, options: StatisticsOptions) -> Any:
        """A DatasetFeatureStatisticsList, whose first dataset is of all rows."""
        result, kinds = pb.DatasetFeatureStatisticsList(), dict(sorted(self.kinds.items()))
        for name in [ALL_EXAMPLES, *sorted(self.plain.keys() - {ALL_EXAMPLES})]:
            dataset = result.datasets.add(name="" if options.slicings is None else name)
            fill_dataset(dataset, kinds, self.plain.get(name, SplitSummary()))
            if name in self.weighted:
                fill_weighted(dataset, self.weighted[name])
        return result


def _check_count(slices: int) -> None:
    if slices > _MOST_SLICES:
        raise UsageError(f"There are over {_MOST_SLICES:,} slices. Slice by a feature with fewer values.")


def _kind_of(lists: pa.Array) -> Kind | None:
    return KINDS.get(lists.type.value_type if pa.types.is_large_list(lists.type) else lists.type)


def _column(name: str, lists: pa.Array, is_categorical: bool) -> Column:
    if (kind := _kind_of(lists)) is None:
        return absent_column(name, None, len(lists))
    items, lengths = items_of(lists)
    if is_categorical and kind == "int64":
        items, kind = items.cast(pa.large_string()), "bytes"
    values = Strings.of(items) if kind == "bytes" else view(items, items.type.to_pandas_dtype())
    row_splits = None if (lengths == 1).all() else edges_of(lengths)
    return Column(name, kind, values, row_splits, validity(lists))


def _weights(lists: Mapping[str, pa.Array], name: str) -> NDArray[np.float64]:
    if name not in lists:
        raise DataError(f"the weight feature {name!r} is missing. {suggest(name, lists)}")
    column = _column(name, lists[name], False)
    if column.kind not in ("int64", "float") or column.row_splits is not None:
        raise DataError(f"the weight feature {name!r} must hold one number in every record.")
    return column.values.astype(np.float64)
