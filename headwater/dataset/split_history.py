"""What a dataset tells of how its rows were hashed into splits."""

from collections.abc import Mapping
from typing import Any

from headwater._util.digests import digest
from headwater.dataset.manifest import HashedColumns, Manifest, SplitHistory
from headwater.dataset.spans import SpanSet

HASHING_OPTIONS = (
    "select",
    "drop",
    "rename",
    "split_by",
    "split_range",
    "context_columns",
    "payload",
    "derive",
    "stratify",
)


def hashing_options(options: Mapping[str, Any]) -> str:
    """Of the options that say which columns decide a row's split."""
    return digest([options.get(name) for name in HASHING_OPTIONS])


def split_history_of(manifest: Manifest) -> SplitHistory:
    """Rules version 1 stored none, and hashed every row with all features in their final types."""
    if manifest.split_history:
        return manifest.split_history
    names, times = [it.name for it in manifest.features], manifest.time_types()
    return SplitHistory(
        types={it.name: [times.get(it.name, it.kind)] for it in manifest.features},
        options=hashing_options(manifest.config),
        columns=[HashedColumns(spans=SpanSet.of(manifest.spans), names=names, even_if_absent=True)],
    )
