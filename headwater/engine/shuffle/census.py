"""Decides what needs every row to be seen first: which rows are repeats, and how each class is divided.

A pass that writes no records notes a digest of each row. The digests are held like blocks, in memory up to
the budget and then on disk, and are gone through in small ranges. What remains is one byte for each row.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headwater._util.arrays import Numbers, edges_of
from headwater.dataset.nesting import companions_of
from headwater.engine.encode.columns import Column, absent_column
from headwater.engine.encode.payloads import Records, Taken
from headwater.engine.encode.records import Serializer
from headwater.engine.encode.table import Surveyed
from headwater.engine.shuffle.blocks import Blocks, BlockStore, Data
from headwater.engine.shuffle.split_keys import KeyRule
from headwater.engine.shuffle.splits import digests_of, splits_of
from headwater.errors import DataError
from headwater.options.config import IngestConfig

REPEATED, MAX_CLASSES = -1, 1000
RANGE_BITS = 7
ENTRY = np.dtype(
    [("high", "u8"), ("low", "u8"), ("class", "i8"), ("row", "i8"), ("unit", "i8"), ("split", "i4")]
)

Verdicts = dict[int, NDArray[Any]]  # By unit, each row's split or REPEATED.


@dataclass(frozen=True)
class Digests:
    """Those of one chunk, grouped by their first bits."""

    unit: int
    rows_before_end: int  # In its unit.
    edges: Numbers
    blocks: Blocks

    @classmethod
    def of(cls, entries: NDArray[Any], unit: int, store: BlockStore, shared_bits: int = 0) -> "Digests":
        """All entries agree in their first `shared_bits`, which are therefore passed over."""
        ranges = (entries["high"] << np.uint64(shared_bits) >> np.uint64(64 - RANGE_BITS)).astype(np.uint8)
        edges = edges_of(np.bincount(ranges, minlength=1 << RANGE_BITS)) * ENTRY.itemsize
        data = entries.take(np.argsort(ranges, kind="stable")).view(np.uint8)
        return cls(unit, int(entries["row"][-1]) + 1, edges, store.put(data, edges))


def blocks_in_range(held: Sequence[Digests], key: int) -> list[Data]:
    return [
        it.blocks.read(key, *ends) for it in held if (ends := it.edges[key : key + 2].tolist())[0] < ends[1]
    ]


def new_entries(
    digests: NDArray[np.int64], splits: Numbers | int, rows: Numbers | int, unit: int
) -> NDArray[Any]:
    entries = np.zeros(len(digests), ENTRY)
    entries["high"], entries["low"] = digests.view(np.uint64).T
    entries["split"], entries["row"], entries["unit"] = splits, rows, unit
    return entries


def entries_of(
    rule: KeyRule,
    surveyed: Surveyed,
    columns: Mapping[str, Column],
    records: Taken,
    splits: Numbers | None,
    places: Numbers,
    unit: int,
) -> NDArray[Any]:
    """`splits` and `places`, which count from the unit's first row, are those of the taken rows."""
    config = rule.config

    def keys(named: Sequence[str]) -> Records:
        # [[1], [2]] and [[1, 2]] have the same values, and are different keys.
        lists = {it for it in named if it in columns and rule.schema.columns[it].depth}
        names = dict.fromkeys([*named, *companions_of(lists, columns)])
        exact = [_exact(columns.get(it) or absent_column(it, None, surveyed.rows), surveyed) for it in names]
        return Taken(Serializer(exact, surveyed.rows, typed_missing=False), records.rows)

    by_digest, digests = digests_of(config, keys(config.distinct_by) if config.distinct_by else records)
    if splits is None:
        splits = splits_of(config, records) if config.distinct_by or config.context_columns else by_digest
    entries = new_entries(digests, splits, places, unit)
    if config.stratify:
        entries["class"] = digests_of(config, keys([config.stratify]))[1][:, 0]
    return entries


def _exact(column: Column, surveyed: Surveyed) -> Column:
    """Keys that differ must not become equal in float32."""
    if column.kind != "float" or column.values is None:
        return column
    wide = surveyed.values[column.name].floats(strict=False).values.astype(np.float64) + 0.0  # Not -0.
    return replace(column, kind="int64", values=wide.view(np.int64))


def _stable_order(high: NDArray[Any], low: NDArray[Any]) -> Numbers:
    """A stable sort by two keys is several times slower, so only the ties get one."""
    order = np.argsort(high)
    is_tied = np.diff(high[order]) == 0
    places = np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))
    tied = np.sort(order[places])
    order[places] = tied[np.lexsort((low[tied], high[tied]))]
    return order


def in_order(held: Sequence[Digests]) -> Iterator[tuple[NDArray[Any], NDArray[np.bool_]]]:
    """Entries by rising digest, equal ones in the order of the input, and which repeat the one before."""
    for key in range(1 << RANGE_BITS):
        if blocks := blocks_in_range(held, key):
            entries = np.concatenate(blocks).view(ENTRY)
            entries = entries.take(_stable_order(entries["high"].copy(), entries["low"]))
            are_equal = [entries[half][1:] == entries[half][:-1] for half in ("high", "low")]
            yield entries, np.append(False, are_equal[0] & are_equal[1])


def _kept(config: IngestConfig, held: Sequence[Digests]) -> Iterator[NDArray[Any]]:
    return (it[~repeats] if config.distinct or config.distinct_by else it for it, repeats in in_order(held))


def count_classes(config: IngestConfig, held: Sequence[Digests]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for part in _kept(config, held):
        classes, sizes = np.unique(part["class"], return_counts=True)
        counts.update(dict(zip(classes.tolist(), sizes.tolist(), strict=True)))
        _check_classes(config, counts)
    return counts


def _check_classes(config: IngestConfig, counts: Counter[int]) -> None:
    if len(counts) > MAX_CLASSES:
        raise DataError(
            f"stratify: {config.stratify!r} has over {MAX_CLASSES:,} different values. "
            "Derive a column that groups them, and stratify by that."
        )


def no_verdicts(config: IngestConfig, rows: int) -> NDArray[Any]:
    return np.full(rows, REPEATED, np.min_scalar_type(-len(config.split_names)))


def decide(config: IngestConfig, held: Sequence[Digests], shares: "Shares | None" = None) -> Verdicts:
    """`shares` are needed only if `held` is but one range of the digests."""
    sizes: Counter[int] = Counter()
    for it in held:
        sizes[it.unit] = max(sizes[it.unit], it.rows_before_end)
    units = sorted(sizes)
    edges = np.cumsum([0, *(sizes[it] for it in units)])
    verdicts = no_verdicts(config, edges[-1])
    if config.stratify and not shares:
        shares = Shares(config, count_classes(config, held), Counter())
    for entries in _kept(config, held):
        verdicts[edges[np.searchsorted(units, entries["unit"])] + entries["row"]] = (
            shares.deal(entries["class"]) if shares else entries["split"]
        )
    return dict(zip(units, np.split(verdicts, edges[1:-1]), strict=False))


class Shares:
    """Gives each split its share of each class. Rows come by digest, so few move when some are added."""

    def __init__(self, config: IngestConfig, counts: Counter[int], dealt: Counter[int]) -> None:
        """`dealt` counts those with lower digests than any that are to come."""
        _check_classes(config, counts)
        self._classes = np.array(sorted(counts), np.int64)
        edges = np.cumsum(list(config.hash_buckets.values()))
        totals = np.array([counts[it] for it in self._classes.tolist()])
        self._ends = np.floor(
            totals[:, None] * (edges / edges[-1]) + 0.5
        )  # The rank at which each split ends.
        self._dealt = np.array([dealt[it] for it in self._classes.tolist()], np.int64)

    def deal(self, classes: Numbers) -> Numbers:
        numbers = np.searchsorted(self._classes, classes)
        counts, ranks = np.bincount(numbers, minlength=len(self._dealt)), np.empty_like(numbers)
        firsts = self._dealt - (np.cumsum(counts) - counts)
        ranks[np.argsort(numbers, kind="stable")] = np.arange(len(numbers)) + np.repeat(firsts, counts)
        self._dealt += counts
        return (ranks[:, None] >= self._ends[numbers]).sum(axis=1)
