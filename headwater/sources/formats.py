"""Tells a file's format, and makes the source that reads it."""

import re
from functools import cache
from pkgutil import resolve_name
from typing import Any

from headwater.errors import DataError, UsageError, suggest
from headwater.options.config import IngestConfig
from headwater.sources import plugins
from headwater.sources.base import Source
from headwater.sources.registry import FORMATS, Format

_BY_SUFFIX = {suffix: name for name, it in FORMATS.items() for suffix in it.suffixes.split()}
# What may follow a format's own suffix: a shard's number, and a compression's suffix.
_TAIL = re.compile(r"(-\d+-of-\d+)?(\.(gz|bz2|zst|zip))?$")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def load(reference: str) -> Any:
    """What a line of the registry leads to."""
    return resolve_name(f"{__package__ if reference.startswith('.') else ''}{reference}")


def traits(format_name: str | None) -> Format:
    """Those of a plug-in, or of no format, are the plainest."""
    return FORMATS.get(format_name or "") or Format("")


@cache
def _plugin_suffixes() -> dict[str, str]:
    return {
        it.lower().lstrip("."): name for name in plugins.registered() for it in plugins.load(name).suffixes
    }


def format_of(uri: str) -> str | None:
    _, dot, suffix = uri.rpartition(".")
    if dot and (known := _BY_SUFFIX.get(suffix) or _BY_SUFFIX.get(suffix.lower())):
        return known
    stem, dot, suffix = _TAIL.sub("", uri.rpartition("/")[2].lower(), count=1).rpartition(".")
    _, underscore, last_word = suffix.rpartition("_")
    if underscore and traits(last_word).holds_records and last_word in _BY_SUFFIX:
        return last_word  # As in TFX's data_tfrecord-00000-of-00001.gz.
    return _BY_SUFFIX.get(suffix) or _plugin_suffixes().get(suffix) if stem and dot else None


def workbook_refusal(uri: str) -> DataError:
    return DataError(
        f"{uri} is a workbook, as Excel saves them, which Headwater cannot read. Save the sheet as "
        '"CSV UTF-8", and give that file as the input.'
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
    if name is None and uri.lower().endswith(_WORKBOOKS):
        raise workbook_refusal(uri)
    if name is None:
        raise UsageError(f"The suffix of {uri} names no format. Set format to one of: {', '.join(FORMATS)}.")
    return name


def source_class(format_name: str) -> type[Source] | type[plugins.Reader]:
    if format_name in FORMATS:
        return load(FORMATS[format_name].source)
    if ":" not in format_name and format_name not in plugins.registered():
        raise UsageError(
            f"Unknown format {format_name!r}. {suggest(format_name, [*FORMATS, *plugins.registered()])}"
        )
    return plugins.load(format_name)


def create(format_name: str, config: IngestConfig) -> Source:
    if issubclass(found := source_class(format_name), Source):
        return found(config)
    from headwater.sources.reader import ReaderSource

    return ReaderSource(config, found)
