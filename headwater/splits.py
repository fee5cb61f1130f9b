"""Says which split each row belongs to."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from headwater.config import IngestConfig
from headwater.encode.arrays import Strings
from headwater.encode.columns import Column, absent_column
from headwater.encode.records import Serializer
from headwater.kernels.sha256 import digests_modulo


def choose_splits(config: IngestConfig, keys: Strings) -> NDArray[np.int64]:
    """TFX's rule: the key's SHA-256 picks a hash bucket, and the splits own consecutive ranges of those."""
    edges = np.cumsum(list(config.hash_buckets.values()))
    return np.searchsorted(edges, digests_modulo(keys.data, keys.offsets, int(edges[-1])), "right")


def splits_before_writing(
    config: IngestConfig,
    input_split: str | None,
    columns: Mapping[str, Column],
    rows: int,
    typed_missing: bool,
) -> NDArray[np.int64] | None:
    """Each row's split, or None where the whole record is the key."""
    if input_split is not None and config.passes_splits_through:
        return np.full(rows, config.split_names.index(input_split), np.int64)
    if len(config.split_names) == 1:
        return np.zeros(rows, np.int64)
    if not config.split_by:
        return None
    keys = [columns.get(name) or absent_column(name, None, rows) for name in config.split_by]
    return choose_splits(config, Serializer(keys, rows, typed_missing, named=False).write(0, rows))
