"""Finds the rows of each slice, and names the slices as TFDV does."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from headwater._util.arrays import Numbers, value_places
from headwater.errors import DataError
from headwater.kernels.buffers import list_items

# The features whose values, taken together, make a slice. Each has its one wanted value, or None for all.
Slicing = Mapping[str, str | None]

ALL_EXAMPLES = "All Examples"


def items_of(column: pa.Array) -> tuple[pa.Array, Numbers]:
    """The values of a column of lists or of single values, and how many each row has."""
    return (
        list_items(column)
        if pa.types.is_large_list(column.type)
        else (column, np.ones(len(column), np.int64))
    )


def slice_rows(columns: Mapping[str, pa.Array], slicing: Slicing) -> Iterator[tuple[str, Numbers]]:
    """A row is in one slice for each combination of its values, and in none if it lacks a feature."""
    if any(name not in columns or pa.types.is_null(columns[name].type) for name in slicing):
        return
    first, *others = (_memberships(name, columns[name], slicing[name]) for name in sorted(slicing))
    rows, numbers, names = first
    for other_rows, other_numbers, other_names in others:
        starts, stops = (np.searchsorted(other_rows, rows, side) for side in ("left", "right"))
        own = np.repeat(np.arange(len(rows)), counts := stops - starts)
        matched = value_places(starts, counts)
        pairs, numbers = np.unique(
            numbers[own] * len(other_names) + other_numbers[matched], return_inverse=True
        )
        rows = rows[own]
        names = [
            f"{names[it // len(other_names)]}_{other_names[it % len(other_names)]}" for it in pairs.tolist()
        ]
    order = np.argsort(numbers, kind="stable")
    found, firsts = np.unique(numbers[order], return_index=True)
    for number, members in zip(found.tolist(), np.split(rows[order], firsts[1:]), strict=False):
        yield names[number], members


def _memberships(name: str, column: pa.Array, wanted: str | None) -> tuple[Numbers, Numbers, list[str]]:
    """Each distinct pair of a row and one of its values, in the order of the rows, and the values' names."""
    items, lengths = items_of(column)
    encoded = items.dictionary_encode()
    values = [_text(name, it) for it in encoded.dictionary.to_pylist()]
    rows, numbers = np.repeat(np.arange(len(column)), lengths), encoded.indices.to_numpy().astype(np.int64)
    if lengths.max() > 1:
        rows, numbers = np.divmod(np.unique(rows * len(values) + numbers), len(values))
    kept = np.array([it != "nan" or pa.types.is_large_binary(items.type) for it in values], np.bool_)
    if wanted is not None:
        kept &= np.array([it == wanted for it in values], np.bool_)
    return rows[kept[numbers]], numbers[kept[numbers]], [f"{name}_{it}" for it in values]


def _text(name: str, value: Any) -> str:
    try:
        return value.decode() if isinstance(value, bytes) else str(value)
    except UnicodeDecodeError:
        raise DataError(f"{name!r} holds a value that is not UTF-8, so it cannot name a slice.") from None
