"""The formats, each of which turns a piece of a file into Arrow tables."""

from importlib import import_module
from typing import TYPE_CHECKING

from headwater.config import IngestConfig
from headwater.errors import DataError, UsageError, suggest

if TYPE_CHECKING:
    from headwater.sources.base import Source

_FORMATS = {
    "csv": ("csv.source:CsvSource", (".csv", ".tsv")),
    "parquet": ("parquet:ParquetSource", (".parquet", ".parq", ".pq")),
}


def format_of(uri: str) -> str | None:
    name = uri.lower()
    return next(
        (format_name for format_name, (_, suffixes) in _FORMATS.items() if name.endswith(suffixes)), None
    )


def common_format(uris: list[str]) -> str:
    examples = {format_of(uri): uri for uri in reversed(uris)}
    if len(examples) > 1:
        known, other, *_ = (examples[name] for name in sorted(examples, key=lambda name: name is None))
        raise DataError(
            f"The input mixes formats: {known} and {other}. "
            f"Choose one with a pattern, such as '*.{known.rpartition('.')[2]}'."
        )
    ((name, uri),) = examples.items()
    if name is None:
        raise UsageError(f"The suffix of {uri} names no format. Set format to one of: {', '.join(_FORMATS)}.")
    return name


def create(format_name: str, config: IngestConfig) -> "Source":
    if format_name not in _FORMATS:
        raise UsageError(f"Unknown format {format_name!r}. {suggest(format_name, _FORMATS)}")
    module, _, class_name = _FORMATS[format_name][0].partition(":")
    source: Source = getattr(import_module(f"headwater.sources.{module}"), class_name)(config)
    return source
