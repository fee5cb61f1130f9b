"""Flattens nested columns into leaves, each of which becomes one feature."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headwater._util.arrays import edges_of
from headwater._util.limits import MAX_COLUMNS, MAX_NESTING, MAX_RECORD_BYTES
from headwater.engine.encode.plain import plainer
from headwater.errors import DataError
from headwater.kernels.buffers import Mask, from_numpy, list_items, validity, view
from headwater.sources.base import CELLS, OPTIONAL, RECORD
from headwater.sources.expansion import BATCH_BYTES, array_size, too_large_row
from headwater.sources.tensors import as_values_and_shapes


@dataclass(frozen=True)
class Leaf:
    """Flat values, and the rows that they belong to."""

    name: str
    array: pa.Array
    source_type: str
    row_splits: NDArray[np.int64] | None = None  # None where each row has one value.
    present: Mask | None = None  # The rows whose list is not null.
    depth: int = 0  # The lists around a value.
    steps: NDArray[np.int64] | None = None  # Each row's items in the outermost list.
    step_splits: NDArray[np.int64] | None = None  # The values of each such item; None where it is one.
    decimal_marks: str | None = None  # Set on text whose type is still to be found.
    optional: bool = False
    is_validity: bool = False  # Says which items of a list are not null; needed only if some are.

    def row_of(self, index: int) -> int:
        return index if self.row_splits is None else int(np.searchsorted(self.row_splits, index, "right")) - 1


def flatten(table: pa.Table) -> list[Leaf]:
    leaves: list[Leaf] = []
    for field, column in zip(table.schema, table.columns, strict=True):
        metadata = field.metadata or {}
        if RECORD in metadata:
            continue
        array = one_array(column)
        _check_expansion(field.name, array)
        marks = metadata[CELLS].decode() if CELLS in metadata else None
        source_type = "text" if marks else str(field.type)
        root = Leaf(field.name, array, source_type, decimal_marks=marks, optional=OPTIONAL in metadata)
        leaves += [root] if marks else _descend_field(root, field, 0)
    if any(RECORD in (it.metadata or {}) for it in table.schema):  # An import's lists have no gaps.
        leaves = [it for it in leaves if not it.is_validity]
    # A list without gaps needs no flags, so a column may have their name: the flags of an earlier dataset.
    taken = {leaf.name for leaf in leaves if not leaf.is_validity}
    leaves = [it for it in leaves if not (it.is_validity and it.name in taken and view(it.array, "i1").all())]
    if len(leaves) > MAX_COLUMNS:
        raise DataError(f"there are {len(leaves):,} features, and the limit is {MAX_COLUMNS:,}.")
    name, count = (Counter(leaf.name for leaf in leaves).most_common(1) or [("", 0)])[0]
    if count > 1:
        raise DataError(f"two columns would both become the feature {name!r}. Rename one of them.")
    return leaves


def _check_expansion(name: str, array: pa.Array) -> None:
    """Batches are cut to some megabytes, so only a single row that repeats a value can be this large."""
    repeated = array_size(array) - array.get_total_buffer_size() if array.type.num_fields else 0
    if repeated > MAX_RECORD_BYTES + 2 * BATCH_BYTES:
        raise DataError(too_large_row(name))


def one_array(column: pa.ChunkedArray) -> pa.Array:
    if column.num_chunks == 1:
        return column.chunk(0)
    if pa.types.is_dictionary(column.type):  # Each chunk may have a dictionary of its own.
        return one_array(
            pa.chunked_array([it.dictionary_decode() for it in column.chunks], column.type.value_type)
        )
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)


def _descend_field(leaf: Leaf, field: pa.Field, level: int) -> Iterator[Leaf]:
    if (tensors := as_values_and_shapes(leaf.array, field)) is None:
        yield from _descend(leaf, level)
        return
    values, shapes = tensors
    yield from _descend(replace(leaf, array=values), level)
    yield from _descend(replace(leaf, name=f"{leaf.name}.shape", array=shapes, source_type="shape"), level)


def _descend(leaf: Leaf, level: int) -> Iterator[Leaf]:
    array, kind = leaf.array, leaf.array.type
    if level > MAX_NESTING:
        raise DataError(f"the column {leaf.name!r} is nested deeper than the limit of {MAX_NESTING}.")
    if (plain := plainer(array)) is not None:
        yield from _descend(replace(leaf, array=plain), level)
    elif pa.types.is_struct(kind):
        for field, child in zip(kind, array.flatten(), strict=True):
            source_type = f"{'list<' * leaf.depth}{field.type}{'>' * leaf.depth}"
            yield from _descend_field(
                replace(leaf, name=f"{leaf.name}.{field.name}", array=child, source_type=source_type),
                field,
                level + 1,
            )
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        yield from _descend_list(leaf, level)
    else:
        yield leaf
        if leaf.depth:
            yield _validity_leaf(leaf, "valid")


def _validity_leaf(leaf: Leaf, suffix: str) -> Leaf:
    valid = validity(leaf.array)
    flags = from_numpy(np.ones(len(leaf.array), np.int8) if valid is None else valid.view(np.int8))
    return replace(
        leaf,
        name=f"{leaf.name}.{suffix}",
        array=flags,
        source_type="validity",
        decimal_marks=None,
        optional=True,
        is_validity=True,
    )


def _descend_list(leaf: Leaf, level: int) -> Iterator[Leaf]:
    array, valid = leaf.array, validity(leaf.array)
    (items, lengths), field = list_items(array), array.type.value_field
    splits = edges_of(lengths)
    if marks := (field.metadata or {}).get(CELLS):
        leaf = replace(leaf, decimal_marks=marks.decode())
    if leaf.row_splits is None:
        yield from _descend_field(
            replace(leaf, array=items, row_splits=splits, steps=splits, present=valid, depth=1),
            field,
            level + 1,
        )
        return
    yield replace(
        leaf,
        name=f"{leaf.name}.row_lengths_{leaf.depth}",
        array=from_numpy(lengths),
        source_type="row lengths",
        decimal_marks=None,
    )
    yield _validity_leaf(leaf, f"valid_{leaf.depth}")
    step_splits = splits if leaf.step_splits is None else splits[leaf.step_splits]
    inner = replace(leaf, array=items, row_splits=splits[leaf.row_splits], step_splits=step_splits)
    yield from _descend_field(replace(inner, depth=leaf.depth + 1), field, level + 1)
