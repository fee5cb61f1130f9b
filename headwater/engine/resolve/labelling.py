"""Finds the class of each image or audio file in the name of its folder, unless a table lists the files."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from headwater.engine.resolve.named_splits import SPLIT_WORD
from headwater.errors import DataError
from headwater.options.config import IngestConfig
from headwater.options.patterns import Pattern
from headwater.sources import formats
from headwater.sources.labelled import Row
from headwater.sources.registry import FORMATS
from headwater.storage import Entry

_LIKE_A_SPLIT = re.compile(rf"({SPLIT_WORD})([_-]?(\d+|set))?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d+(\.0*)?|nan", re.IGNORECASE)
_METADATA_FILES = ("/metadata.csv", "/metadata.jsonl", "/metadata.parquet")


class Listed(NamedTuple):
    """Files, as a list for each of their properties."""

    entries: list[Entry]
    paths: Sequence[str]
    splits: Sequence[str | None]
    labels: Sequence[str | None]
    rows: Sequence[Row | None]


def number_labels(names: set[str], earlier: Sequence[str]) -> tuple[str, ...]:
    """A label's number is its place in the result."""
    new = sorted(names.difference(earlier))
    return (*earlier, *(sorted(new, key=int) if all(map(str.isdecimal, new)) else new))


def without_markers(labels: list[str | None], config: IngestConfig) -> list[str | None]:
    """Among classes that are numbers, NaN and the null markers mean no class, as they mean no number."""
    names = set(filter(None, labels))
    if not (others := names.difference(config.null_markers)) or not all(map(_NUMBER.fullmatch, others)):
        return labels
    missing = {it for it in names if it not in others or it.lower() == "nan"}.difference(config.labels)
    return [None if it in missing else it for it in labels]


def folder_labels(
    paths: Sequence[str],
    splits: Sequence[str | None],
    patterns: Mapping[str | None, Pattern],
    config: IngestConfig,
) -> list[str | None]:
    """For each path and split, the name of the file's folder, unless the pattern dictates that name."""
    dictated = {split: _dictated_folders(pattern) for split, pattern in patterns.items()}
    labels: list[str | None] = []
    examples: dict[tuple[str | None, bool], str] = {}
    known, label = None, None  # Neighbours share a folder.
    for path, split in zip(paths, splits, strict=True):
        if (place := (path.rpartition("/")[0], split)) != known:
            known, label = place, path.split("/")[-2] if path.count("/") > dictated.get(split, 0) else None
            examples[split, label is None] = path
        labels.append(label)
    for (split, is_loose), path in examples.items():
        if is_loose and (split, False) in examples:
            raise DataError(
                f"{config.input} has files in class folders ({examples[split, False]}) and outside them "
                f"({path}). Move those, or choose with a pattern, such as '*/*'."
            )
    names = set(filter(None, labels))
    doubtful = sorted(filter(_LIKE_A_SPLIT.fullmatch, names))
    # A train is also a vehicle, so one such name among others passes where a pattern asked for it.
    if doubtful and not config.labels and (not patterns or len(doubtful) >= min(2, len(names))):
        raise DataError(
            f"The folder {doubtful[0]!r} in {config.input} looks like a split, not a class. Name the splits "
            f"with input_split, as in {doubtful[0]}='{doubtful[0]}/*', or list the classes in labels."
        )
    return labels


def _dictated_folders(pattern: Pattern) -> int:
    folders = pattern.text.split("/")[:-1]
    literal = next((at for at, name in enumerate(folders) if re.search(r"[*?\[]", name)), len(folders))
    return max(literal, min(pattern.span_depth, len(folders)))


def media_of(config: IngestConfig) -> tuple[str, str] | None:
    """The format of the files that a table lists, and the column that holds their paths."""
    named = ((name, getattr(config, it.path_option)) for name, it in FORMATS.items() if it.path_option)
    return next((it for it in named if it[1]), None)


def with_metadata_table(config: IngestConfig, uris: Sequence[str]) -> IngestConfig:
    """Names the column of paths if the files are media beside a metadata file, as Hugging Face has them."""
    others = [it for it in uris if not it.endswith(_METADATA_FILES)]
    if len(others) == len(uris) or media_of(config) or config.format:
        return config
    kinds = set(map(formats.format_of, others))
    option = len(kinds) == 1 and formats.traits(kinds.pop()).path_option
    return config.model_copy(update={option: "file_name"}) if option else config
