"""Ends the shuffle, after which writing only has to load each bucket."""

from functools import partial

from headwater._util.parallel import ordered_map
from headwater.engine.shuffle.blocks import BlockStore
from headwater.engine.shuffle.buckets import BlockIndex, Bucket, divide
from headwater.engine.shuffle.contexts import group
from headwater.options.config import IngestConfig


def needs_finishing(config: IngestConfig, bucket: Bucket) -> bool:
    return bool(config.context_columns) or bucket.is_too_large


def finished(config: IngestConfig, store: BlockStore, bucket: Bucket) -> list[Bucket]:
    """Buckets of its final records, all small enough to sort in memory."""
    return (group if config.context_columns else divide)(bucket, store)


def final_buckets(
    config: IngestConfig, index: BlockIndex, store: BlockStore, workers: int
) -> dict[str, list[Bucket]]:
    """Each split's, in order."""
    finish = partial(finished, config, store)
    return {
        split: [
            it
            for parts in ordered_map(finish, index.buckets(number, config.shuffle), workers)
            for it in parts
        ]
        for number, split in enumerate(config.split_names)
    }
