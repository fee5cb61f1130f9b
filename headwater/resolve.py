"""Turns a config into a job: its spans, its pinned inputs, and the id of the dataset they will make."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from headwater import sources, storage
from headwater.config import IngestConfig
from headwater.errors import UsageError
from headwater.listing import Listing, is_spanned, list_input
from headwater.manifest import FORMAT_VERSION, Inheritance, Kind
from headwater.parallel import ordered_map
from headwater.ranges import span_range
from headwater.resources import usable_cores
from headwater.sources.base import InputFile
from headwater.spans import Found, Spans
from headwater.tfmd import read_kinds

_HASHED_IN_THREADS = (
    1 << 20
)  # Below this average size, handing a file to a thread costs more than hashing it.


def _digest(facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Job:
    config: IngestConfig
    spans: tuple[int, ...]
    version: int | None
    format: str
    inputs: tuple[InputFile, ...]
    skipped: tuple[str, ...]
    schema_kinds: Mapping[str, Kind] = field(default_factory=dict)
    inherited: Inheritance | None = None

    @property
    def span(self) -> int:
        return self.spans[-1]

    @cached_property
    def id(self) -> str:
        return _digest(
            {
                "format_version": FORMAT_VERSION,
                "settings": {**self.config.identity(), "format": self.format, "schema": self.schema_kinds},
                "inherited": self.inherited.kinds if self.inherited else {},
                "spans": self.spans,
                "inputs": [(file.uri, file.split, file.size, file.fingerprint) for file in self.inputs],
            }
        )

    @property
    def series(self) -> str:
        """What the spans of one input have in common."""
        return _digest([self.config.input, self.config.pattern, self.config.input_split])

    def inheriting(self, kinds: Mapping[str, Kind], source: str) -> "Job":
        """The same job, keeping the kinds that `source`, an earlier dataset or schema, had."""
        return replace(self, inherited=Inheritance(source=source, kinds=dict(kinds)) if kinds else None)


def resolve(config: IngestConfig) -> Job:
    if config.backfill:
        raise UsageError("A backfill makes one dataset for each span. Call headwater.backfill for it.")
    return next(resolve_backfill(config))


def resolve_backfill(config: IngestConfig) -> Iterator[Job]:
    """One job for each span that the config asks for, in order, from one listing."""
    output = config.output and storage.normalize(config.output)
    config = config.model_copy(update={"input": storage.normalize(config.input), "output": output})
    for option in ("span", "first_span", "window", "backfill"):
        if option in config.dump() and not is_spanned(config):
            raise UsageError(f"{option} needs a pattern with {{SPAN}}, or with {{YYYY}}, {{MM}} and {{DD}}.")
    listing = list_input(config)
    spans = Spans(listing, config)
    if not config.backfill:
        yield _job(config, listing, spans)
        return
    first, last = span_range(config.backfill)
    wanted = [span for span in spans.available if first <= span <= last]
    if not wanted:
        raise spans.lacking(f"span in {config.backfill}")
    for span in wanted:
        yield _job(config.model_copy(update={"span": span, "backfill": None}), listing, spans)


def _job(config: IngestConfig, listing: Listing, spans: Spans) -> Job:
    window = spans.window(config.span)
    chosen = [found for span in window for found in spans.files(span)]
    format_name = config.format or sources.common_format([found.entry.uri for found in chosen])

    def pin(found: Found) -> InputFile:
        fingerprint = storage.store_for(found.entry.uri).fingerprint(found.entry)
        return InputFile(found.entry, listing.path(found.entry), found.split, fingerprint)

    are_large = sum(found.entry.size for found in chosen) > _HASHED_IN_THREADS * len(chosen)
    inputs = tuple(ordered_map(pin, chosen, config.workers or usable_cores() if are_large else 1))
    taken = {found.match[:2] for found in chosen}
    skipped = sorted({entry.uri for match, entry in listing.skipped if match[:2] in taken})
    schema_kinds = read_kinds(config.schema_file) if config.schema_file else {}
    return Job(
        config, tuple(window), chosen[-1].match.version, format_name, inputs, tuple(skipped), schema_kinds
    )
