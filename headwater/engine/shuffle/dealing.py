"""Deals a chunk's records to splits and buckets."""

from typing import NamedTuple

import numpy as np

from headwater._util.arrays import Numbers
from headwater.engine.encode.payloads import Records
from headwater.engine.encode.records import ranges
from headwater.engine.plan import Unit, derive_seed
from headwater.engine.shuffle.blocks import BLOCK_SET_BYTES, BlockSet, BlockStore, make_block_set
from headwater.engine.shuffle.contexts import contexts_of, deal_by_context
from headwater.engine.shuffle.splits import splits_and_digest, splits_of_records
from headwater.kernels.random import deal
from headwater.options.config import IngestConfig


class Dealt(NamedTuple):
    block_sets: list[BlockSet]
    splits: Numbers  # Of each row.
    row_digest: int  # Only where the dataset is known by its rows.


def deal_records(
    config: IngestConfig,
    unit: Unit,
    first_row: int,
    records: Records,
    splits: Numbers | None,
    store: BlockStore,
) -> Dealt:
    """Without `splits`, each record is its own key."""
    sizes, seed = np.diff(records.offsets), derive_seed(unit.seed, "deal", unit.index)
    block_sets, row_splits, row_digest = [], np.empty(len(sizes), np.int64), 0
    for start, stop in ranges(sizes, BLOCK_SET_BYTES):
        packed = records.pack(start, stop)
        keys = None if splits is None else splits[start:stop]
        if config.is_known_by_rows:
            by_record, digest = splits_and_digest(config, packed)
            row_digest += digest
            if keys is None and not config.context_columns:
                keys = by_record
        if keys is None:
            keys = splits_of_records(config, packed)
        row_splits[start:stop] = keys
        if config.context_columns:
            keys = keys * unit.buckets + deal_by_context(
                contexts_of(packed.data, packed.starts), unit.buckets
            )
        else:
            deal(seed, first_row + start, unit.buckets, keys)
        block_sets.append(make_block_set(packed, keys, len(config.split_names) * unit.buckets, store))
    return Dealt(block_sets, row_splits, row_digest)
