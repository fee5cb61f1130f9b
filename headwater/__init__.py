"""Exact, traceable conversion of files and queries to TFX Examples."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from headwater.api import backfill, datasets, diff, dry_run, ingest, lineage, open, to_arrow, verify
    from headwater.dataset import Dataset
    from headwater.errors import DataError, HeadwaterError, UsageError
    from headwater.plugins import Reader

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "Dataset",
    "HeadwaterError",
    "Reader",
    "UsageError",
    "backfill",
    "datasets",
    "diff",
    "dry_run",
    "ingest",
    "lineage",
    "open",
    "to_arrow",
    "verify",
]

_HOMES = {
    "DataError": "errors",
    "Dataset": "dataset",
    "HeadwaterError": "errors",
    "Reader": "plugins",
    "UsageError": "errors",
    "backfill": "api",
    "dry_run": "api",
    "ingest": "api",
    "lineage": "api",
    "open": "api",
    "datasets": "api",
    "diff": "api",
    "to_arrow": "api",
    "verify": "api",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `headwater --help` imports no library it does not need.
    if name not in _HOMES:
        raise AttributeError(f"module 'headwater' has no attribute {name!r}")
    return getattr(import_module(f"headwater.{_HOMES[name]}"), name)
