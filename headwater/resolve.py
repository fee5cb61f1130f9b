"""Turns a config into a job: one span, its pinned inputs, and the id of the dataset they will make."""

import hashlib
import json
from dataclasses import dataclass

from headwater import sources, storage
from headwater.config import IngestConfig
from headwater.errors import DataError, UsageError
from headwater.listing import Listing, list_input, patterns_of
from headwater.manifest import FORMAT_VERSION
from headwater.parallel import ordered_map
from headwater.patterns import Match
from headwater.resources import usable_cores
from headwater.sources.base import InputFile
from headwater.storage import Entry


@dataclass(frozen=True)
class Job:
    config: IngestConfig
    id: str
    span: int
    version: int | None
    format: str
    inputs: tuple[InputFile, ...]
    skipped: tuple[str, ...]


def resolve(config: IngestConfig) -> Job:
    output = config.output and storage.normalize(config.output)
    config = config.model_copy(update={"input": storage.normalize(config.input), "output": output})
    if config.span is not None and not any(pattern.placeholders for pattern in patterns_of(config).values()):
        raise UsageError("A span needs a pattern with {SPAN} or {YYYY}, {MM} and {DD} in it.")
    listing = list_input(config)
    span = config.span if config.span is not None else _agreed(listing, "span", None)
    version = _agreed(listing, "version", span)
    chosen = [
        (split, entry)
        for split, matches in listing.matches.items()
        for entry in _files_of(matches, span or 0, version)
    ]
    format_name = config.format or sources.common_format([entry.uri for _, entry in chosen])

    def pin(item: tuple[str | None, Entry]) -> InputFile:
        split, entry = item
        return InputFile(entry, listing.path(entry), split, storage.store_for(entry.uri).fingerprint(entry))

    inputs = tuple(ordered_map(pin, chosen, config.workers or usable_cores()))
    skipped = {entry.uri for match, entry in listing.skipped if match[:2] == (span, version)}
    identity = {
        "format_version": FORMAT_VERSION,
        "settings": {**config.identity(), "format": format_name},
        "inputs": [(file.uri, file.split, file.size, file.fingerprint) for file in inputs],
    }
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:20]
    return Job(config, digest, span or 0, version, format_name, inputs, tuple(sorted(skipped)))


def _agreed(listing: Listing, what: str, span: int | None) -> int | None:
    """The highest span, or the highest version in `span`, which every input split must have."""
    latest: dict[str | None, int | None] = {}
    for split, matches in listing.matches.items():
        numbers = {getattr(match, what) for match, _ in matches if span in (None, match.span)}
        if not numbers:
            spans = sorted({match.span for match, _ in matches})
            where = f"The input split {split!r}" if split else listing.root
            raise DataError(f"{where} has no span {span}. Its spans run from {spans[0]} to {spans[-1]}.")
        latest[split] = max(numbers)
    if len(set(latest.values())) > 1:
        behind, *_, ahead = sorted(latest, key=lambda split: latest[split] or 0)
        raise DataError(
            f"The input split {behind!r} is behind: its latest {what} is {latest[behind]}, while "
            f"{ahead!r} has {latest[ahead]}. Wait for its files, or ask for an earlier span."
        )
    return next(iter(latest.values()))


def _files_of(matches: list[tuple[Match, Entry]], span: int, version: int | None) -> list[Entry]:
    found = [(match, entry) for match, entry in matches if match[:2] == (span, version)]
    spellings = {match.spelling: entry.uri for match, entry in found}
    if len(spellings) > 1:
        first, second, *_ = spellings.values()
        raise DataError(
            f"{first} and {second} spell span {span} in two ways. Rename one, or fix the width: {{SPAN:2}}."
        )
    return [entry for _, entry in found]
