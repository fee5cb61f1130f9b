"""Says which split each row belongs to."""

import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from headwater._util.arrays import Numbers
from headwater.engine.encode.columns import BadValueError, Column
from headwater.engine.encode.payloads import Finished, Records, to_records
from headwater.engine.encode.records import PackedRows, Serializer, ranges
from headwater.engine.encode.table import Surveyed, in_record_order
from headwater.engine.encode.values import UNREADABLE_TIME
from headwater.engine.plan import derive_seed
from headwater.engine.shuffle.blocks import BLOCK_SET_BYTES
from headwater.engine.shuffle.contexts import contexts_of
from headwater.engine.shuffle.split_keys import KeyRule
from headwater.errors import UsageError, require_columns
from headwater.kernels.buffers import Mask, Strings
from headwater.kernels.sha256 import digests_modulo, digests_modulo_and_halves, digests_modulo_and_sum
from headwater.options.config import IngestConfig
from headwater.options.ranges import value_ranges


def _splits_by_bucket(config: IngestConfig, buckets: Numbers) -> Numbers:
    """TFX's rule: the key's SHA-256 picks a hash bucket, and the splits own consecutive ranges of those."""
    return np.searchsorted(np.cumsum(list(config.hash_buckets.values())), buckets, "right")


def _splits_by_key(config: IngestConfig, keys: Iterable[Strings]) -> Numbers:
    total = sum(config.hash_buckets.values())
    return _splits_by_bucket(
        config, np.concatenate([digests_modulo(it.data, it.offsets, total) for it in keys])
    )


def _keys_in(config: IngestConfig, packed: PackedRows) -> Iterable[Strings]:
    return [contexts_of(packed.data, packed.starts)] if config.context_columns else packed.in_pieces()


def _packed(records: Records) -> Iterator[PackedRows]:
    return (records.pack(*it) for it in ranges(np.diff(records.offsets), BLOCK_SET_BYTES))


def splits_of_records(config: IngestConfig, packed: PackedRows) -> Numbers:
    return _splits_by_key(config, _keys_in(config, packed))


def splits_and_digest(config: IngestConfig, packed: PackedRows) -> tuple[Numbers, int]:
    """The split that each whole record would get, and the sum of the same hashes."""
    total = sum(config.hash_buckets.values())
    buckets, sums = zip(
        *(digests_modulo_and_sum(it.data, it.offsets, total) for it in packed.in_pieces()), strict=True
    )
    return _splits_by_bucket(config, np.concatenate(buckets)), sum(sums)


def splits_of(config: IngestConfig, records: Records) -> Numbers:
    return np.concatenate([splits_of_records(config, it) for it in _packed(records)])


def digests_of(config: IngestConfig, records: Records) -> tuple[Numbers, Numbers]:
    """The split that each whole record would get, and 128 bits of the same hash."""
    total, pieces = (
        sum(config.hash_buckets.values()),
        (it for part in _packed(records) for it in part.in_pieces()),
    )
    buckets, halves = zip(
        *(digests_modulo_and_halves(it.data, it.offsets, total) for it in pieces), strict=True
    )
    return _splits_by_bucket(config, np.concatenate(buckets)), np.concatenate(halves)


def splits_before_writing(
    rule: KeyRule, input_split: str | None, surveyed: Surveyed, columns: Mapping[str, Column]
) -> Numbers | None:
    """Each row's split, or None where the record that will be written is the key."""
    config, rows = rule.config, surveyed.rows
    if input_split is not None and config.passes_splits_through:
        return np.full(rows, config.split_names.index(input_split), np.int64)
    if config.split_range and rows:
        return _by_range(config, surveyed)
    if len(config.split_names) == 1 or not rows or config.stratify:
        return np.zeros(rows, np.int64)
    keys = _keys(rule, surveyed, columns, or_records=False)
    return None if keys is None else _splits_by_key(config, keys)


def sampled_rows(rule: KeyRule, surveyed: Surveyed, columns: Mapping[str, Column]) -> Mask:
    """By the key that picks the split, so a group stays whole, but by other bits of its hash."""
    keys = _keys(rule, surveyed, columns, or_records=True) if surveyed.rows else None
    drawn = np.concatenate(
        [
            np.zeros(0, np.int64),
            *(digests_modulo_and_halves(it.data, it.offsets, 1)[1][:, 0] for it in keys or ()),
        ]
    ).view(np.uint64)
    drawn ^= np.uint64(derive_seed(rule.config.seed, "sample") % 2**64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # So that two seeds' samples are unrelated.
        drawn = (drawn ^ drawn >> np.uint64(31)) * np.uint64(multiplier)
    return drawn >> np.uint64(11) < (rule.config.sample or 1) * 2**53


def _keys(
    rule: KeyRule, surveyed: Surveyed, columns: Mapping[str, Column], or_records: bool
) -> Iterable[Strings] | None:
    """None where the keys are the records that will be written, unless those are asked for."""
    config, rows = rule.config, surveyed.rows
    features = {name: it for name, it in columns.items() if name in rule.schema.kinds}
    if config.split_by and not config.split_range:
        keys = [it for name in config.split_by for it in rule.named(name, surveyed, columns)]
        return [Serializer(keys, rows, rule.typed_missing, field=0).write(0, rows)]
    if surveyed.records is not None and not config.context_columns:
        return (it for packed in _packed(Finished(surveyed.records)) for it in packed.in_pieces())
    if config.context_columns:
        keys = [it for name in config.context_columns for it in rule.named(name, surveyed, columns)]
        parts = None if all(it is columns.get(it.name) for it in keys) else in_record_order(keys, config)
    else:
        parts = rule.whole(surveyed, features)
    if parts is None and not or_records:
        return None
    records = to_records(
        surveyed, list(features.values()) if parts is None else parts, rule.schema, config, rule.typed_missing
    )
    return (it for packed in _packed(records) for it in _keys_in(config, packed))


def _by_range(config: IngestConfig, surveyed: Surveyed) -> NDArray[np.int64]:
    """Compares the source's own values, since float32 would blur a boundary."""
    (name,), (ends, are_times) = config.split_by, value_ranges(list(config.split_range.values()))
    require_columns("split_by", [name], surveyed.values)
    values = surveyed.values[name]
    keys = values.moments(config) if are_times else values.exact_numbers()
    if keys is None or values.leaf.depth:
        family = "times" if are_times else "numbers"
        raise UsageError(f"split_range has {family}, but {name!r} holds {values.leaf.source_type}.")
    if keys.misfits is not None and keys.misfits.any():
        raise BadValueError(
            values,
            keys.misfits,
            UNREADABLE_TIME if are_times else "is not a number, which split_range needs.",
        )
    splits = np.full(surveyed.rows, -1, np.int64)
    for split, pair in enumerate(ends):
        is_whole = keys.values.dtype == np.int64
        low, high = (math.ceil(end) if is_whole and math.isfinite(end) else end for end in pair)
        splits[(keys.values >= low) & (keys.values < high)] = split
    outside = (splits < 0) if keys.valid is None else (splits < 0) | ~keys.valid
    if outside.any():
        raise BadValueError(
            values, outside, "is in no range of split_range. Widen a range, or mend the value."
        )
    return splits
