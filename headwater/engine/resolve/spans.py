"""Chooses spans and versions among the listed files."""

import os
from bisect import bisect_right
from collections import defaultdict
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from headwater.engine.resolve.listing import Listing, broken_link
from headwater.errors import DataError
from headwater.options.config import IngestConfig
from headwater.options.patterns import Match
from headwater.options.ranges import to_date
from headwater.storage import Entry


class Found(NamedTuple):
    split: str | None
    match: Match
    entry: Entry


class Spans:
    def __init__(self, listing: Listing, config: IngestConfig) -> None:
        self._root, self._config, self._listing = listing.root, config, listing
        self._splits = list(listing.matches)
        self._versions: dict[int, dict[int | None, list[Found]]] = defaultdict(lambda: defaultdict(list))
        for split, matches in listing.matches.items():
            for match, alike in groupby(matches, itemgetter(0)):
                self._versions[match.span][match.version] += [Found(split, match, it) for _, it in alike]
        if config.marker:
            self._keep_complete(listing)
        self.available = sorted(
            span for span in {*self._versions, *listing.broken} if span >= config.first_span
        )

    def _keep_complete(self, listing: Listing) -> None:
        for span, versions in list(self._versions.items()):
            for version, found in list(versions.items()):
                marked = all(listing.is_marked(it.match, it.entry, it.split) for it in found)
                if not marked or len({it.split for it in found}) < len(self._splits):
                    del versions[version]
            if not versions:
                del self._versions[span]

    def window(self, last: int | None) -> list[int]:
        """The spans that one dataset holds, ending with `last` or else the latest."""
        stop = len(self.available) if last is None else bisect_right(self.available, last)
        if not stop or last not in (None, self.available[stop - 1]):
            raise self.lacking("span" if last is None else f"span {last}")
        spans = self.available[
            0 if self._config.window == "all" else max(stop - self._config.window, 0) : stop
        ]
        chosen = [found for span in spans for found in self.files(span)]
        if self._listing.patterns:  # Without any, the listing has looked already.
            self._listing.tables.refuse_any(found.entry for found in chosen)
        if len(self._splits) > 1:
            _refuse_overlap(chosen)
        return spans

    def lacking(self, what: str) -> DataError:
        marked = f" with the marker {self._config.marker}" if self._config.marker else ""
        start = f" from span {self._config.first_span} on" if self._config.first_span else ""
        known = ""
        if self._versions:
            first, last = min(self._versions), max(self._versions)
            dated = any("YYYY" in it.placeholders for it in self._listing.patterns.values())
            days = f", which are {to_date(first)} and {to_date(last)}" if dated else ""
            known = f" Its spans run from {first} to {last}{days}."
        return DataError(f"{self._root} has no {what}{marked}{start}.{known}")

    def files(self, span: int) -> list[Found]:
        """Those of the span's highest version, which every input split must have."""
        if span in self._listing.broken:
            raise broken_link(self._listing.broken[span])
        versions = self._versions[span]
        found = versions[max(versions, key=lambda version: version or 0)]
        for split in self._splits:
            spellings = {match.spelling: entry for own, match, entry in found if own == split}
            if not spellings:
                raise self._behind(split, found[0])
            if len(spellings) > 1:
                first, second, *_ = spellings.values()
                raise DataError(
                    f"{first.uri} and {second.uri} spell span {span} in two ways. "
                    "Rename one, or give the width, as in {SPAN:2}."
                )
        return found

    def _behind(self, split: str | None, ahead: Found) -> DataError:
        own = [
            it.match
            for span in self._versions.values()
            for version in span.values()
            for it in version
            if it.split == split
        ]
        latest = max(own, key=lambda match: (match.span, match.version or 0))
        state = "is behind" if latest.span <= ahead.match.span else "has a gap"
        return DataError(
            f"The input split {split!r} {state}: {ahead.split!r} has {_describe(ahead.match)}, "
            f"which it lacks. Its latest is {_describe(latest)}. Wait for its files, or ask for another span."
        )


def _refuse_overlap(chosen: list[Found]) -> None:
    seen: dict[object, Found] = {}
    for found in chosen:
        first = seen.setdefault(_identity(found.entry), found)
        if first.split != found.split:
            uri, other = first.entry.uri, found.entry.uri
            what = uri if uri == other else f"one file, as {uri} and as {other}"
            raise DataError(
                f"The input splits {first.split!r} and {found.split!r} both match {what}, so its rows would "
                "be in both. Change their patterns so that each file belongs to one split."
            )


def _identity(entry: Entry) -> object:
    """The same for all links to a file. Some tools link all empty files, which is harmless."""
    if entry.size and entry.uri.startswith("/"):
        with suppress(OSError):  # Reading it says what is wrong.
            status = os.stat(entry.uri)
            # Some mounted buckets and shares number no files.
            return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(entry.uri)
    return entry.uri


def _describe(match: Match) -> str:
    return f"span {match.span}" + ("" if match.version is None else f", version {match.version}")
