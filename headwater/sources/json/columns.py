"""A tape's values as Arrow columns, one for each path of keys.

What a row becomes depends on that row alone, and not on the shapes of the others in its batch.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headwater.kernels.buffers import Mask, Strings, from_numpy
from headwater.kernels.json import BOOLEAN, LIST, NULL, NUMBER, OBJECT, SCALAR, STRING
from headwater.sources.base import CELLS, JSON_BOOLEAN_CELLS, JSON_CELLS, OPTIONAL, Batch
from headwater.sources.json.tape import Tape

Indices = NDArray[np.int64]


class _Column(NamedTuple):
    field: pa.Field
    array: pa.Array
    depth: int
    valued: Mask  # The rows that have a value here.
    present: Mask  # Those, and the ones with only nulls or empty lists.


class _Builder:
    def __init__(self, tape: Tape, markers: Collection[str]) -> None:
        self.tape, self._markers = tape, {b"", *(it.strip().encode() for it in markers)}
        order = np.argsort(tape.node.astype(np.min_scalar_type(tape.node_count)), kind="stable")
        edges = np.cumsum(np.bincount(tape.node, minlength=tape.node_count))[:-1]
        self.tokens, self._kinds = (
            np.split(it, edges) for it in (order, tape.kind.astype(np.uint8).take(order))
        )

    def _rows_with(self, tokens: Indices) -> Mask:
        rows = np.zeros(self.tape.rows, np.bool_)
        rows[self.tape.row.take(tokens)] = True
        return rows

    def _of_kind(self, node: int, kinds: int) -> Indices:
        return np.compress(self._kinds[node] & kinds != 0, self.tokens[node])

    def _rows_with_gaps(self, path: list[int]) -> Mask:
        """The rows with a null at the end of the path, or an empty list among its last steps."""
        tape = self.tape
        rows = self._rows_with(self._of_kind(path[-1], NULL))
        for parent, node in reversed(list(pairwise(path))):
            if not tape.is_item(node):
                break
            lists = self._of_kind(parent, LIST)
            rows |= self._rows_with(lists[~np.isin(lists, tape.owner[self.tokens[node]])])
        return rows & ~self._rows_with(self._of_kind(path[-1], OBJECT | LIST))

    def column(self, node: int) -> _Column | None:
        tape, path, scalars = self.tape, self.tape.path(node), self._of_kind(node, SCALAR)
        valued = self._rows_with(scalars)
        present = valued | self._rows_with_gaps(path) if any(map(tape.is_item, path)) else valued
        if not present.any():
            return None
        # Going down the path, `places` holds where each token lies among the `size` slots of its level.
        places, size = tape.row.take(self.tokens[path[0]]), tape.rows
        levels: list[tuple[Indices, Mask]] = []
        for parent, child in pairwise(path):
            above = self.tokens[parent]
            owners = places[np.searchsorted(above, tape.owner[self.tokens[child]])]
            if tape.is_item(child):
                is_list = np.zeros(size, np.bool_)
                is_list[places[self._kinds[parent] == LIST]] = True
                levels.append((np.bincount(owners, minlength=size), is_list if levels else is_list & present))
                size = len(owners)
            places = np.arange(size) if tape.is_item(child) else owners
        chosen = np.full(size, -1)
        chosen[places[self._kinds[node] & SCALAR != 0]] = scalars
        kinds = int(np.bitwise_or.reduce(self._kinds[node])) & SCALAR
        if kinds & STRING and self._are_markers(self._of_kind(node, STRING)):
            kinds = kinds & ~STRING | NUMBER  # Missing, unless rows elsewhere make the column text.
        field, array = self._values(chosen, kinds)
        for lengths, valid in reversed(levels):
            field = pa.field("item", pa.large_list(field))
            buffers = np.packbits(valid, bitorder="little"), np.concatenate([[0], np.cumsum(lengths)])
            array = pa.Array.from_buffers(
                field.type, len(valid), [pa.py_buffer(it) for it in buffers], children=[array]
            )
        # Without a value, the path may yet turn out to lead to objects, whose keys are the features.
        field = field if len(scalars) else field.with_metadata({OPTIONAL: ""})
        return _Column(field.with_name(tape.name(node)), array, len(levels), valued, present)

    def _are_markers(self, strings: Indices) -> bool:
        spellings = Strings.of(self.tape.spellings)
        if any(spellings[it].strip() not in self._markers for it in strings[:8].tolist()):
            return False
        distinct = self.tape.spellings.take(from_numpy(strings)).unique()
        return all(it.as_py().encode().strip() in self._markers for it in distinct)

    def _values(self, tokens: Indices, kinds: int) -> tuple[pa.Field, pa.Array]:
        """Numbers stay as they were written, since rows elsewhere may make their column text."""
        array = self.tape.spellings.take(from_numpy(tokens, tokens >= 0)) if kinds else pa.nulls(len(tokens))
        if kinds == BOOLEAN:
            array = array.cast(pa.bool_())
        marks = {NUMBER: JSON_CELLS, NUMBER | BOOLEAN: JSON_BOOLEAN_CELLS}.get(kinds)
        return pa.field("item", array.type, metadata={CELLS: marks} if marks else None), array


def batches(tape: Tape, markers: Collection[str], refuse: Callable[[int, str], None]) -> Iterator[Batch]:
    """Rows that give one name different depths of lists go into different batches.

    `refuse` is called with each row that does so within itself, and the name.
    """
    builder, by_name = _Builder(tape, markers), defaultdict(list)
    for node in range(1, tape.node_count):
        if column := builder.column(node):
            by_name[column.field.name].append(column)
    choices, clashes, edges = {}, dict[int, str](), {0, tape.rows}
    for name, rivals in by_name.items():
        if len(rivals) > 1:
            rivals.sort(key=lambda it: -it.depth)
            claims = np.array([it.valued.astype(np.int8) + it.present for it in rivals])
            # A row without a claim stays with the one before it.
            claimant = np.maximum.accumulate(np.where(claims.any(0), np.arange(tape.rows), 0))
            choices[name] = claims.argmax(0)[claimant]
            edges.update((np.flatnonzero(np.diff(choices[name])) + 1).tolist())
            clashes |= dict.fromkeys(np.flatnonzero((claims == 2).sum(0) > 1).tolist(), name)
    for start, stop in pairwise(sorted(edges | clashes.keys() | {row + 1 for row in clashes})):
        if start in clashes:
            refuse(start, clashes[start])
            continue
        columns = [it[choices[name][start] if name in choices else 0] for name, it in by_name.items()]
        # A table needs a column to have rows.
        fields = [it.field for it in columns] or [pa.field("", pa.null(), metadata={OPTIONAL: ""})]
        arrays = [it.array[start:stop] for it in columns] or [pa.nulls(stop - start)]
        yield Batch(pa.Table.from_arrays(arrays, schema=pa.schema(fields)), tape.row_lines[start:stop])
