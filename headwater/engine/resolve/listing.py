"""Decides which of the listed files are data."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from operator import attrgetter
from os.path import commonprefix

from headwater import storage
from headwater.engine.resolve.hidden import PARTITION_FOLDER, Hidden
from headwater.engine.resolve.labelling import media_of, with_metadata_table
from headwater.engine.resolve.named_splits import refuse_pooling
from headwater.engine.resolve.table_formats import TableFinder
from headwater.errors import DataError, StorageError, UsageError
from headwater.options.config import IngestConfig
from headwater.options.patterns import Match, Pattern
from headwater.sources import formats
from headwater.sources.folders import FolderEntry, format_of_store, gather_folders
from headwater.storage import Entry

_NO_SPAN = Match(0, None, ())


@dataclass
class Listing:
    """The data files of each input split, and the files that were passed over."""

    root: str
    matches: dict[str | None, list[tuple[Match, Entry]]] = field(default_factory=dict)
    skipped: list[tuple[Match, Entry]] = field(default_factory=list)
    patterns: dict[str | None, Pattern] = field(default_factory=dict)
    marked: set[str | tuple[int, int | None]] = field(default_factory=set)  # Folders, or spans with versions.
    broken: dict[int, Entry] = field(default_factory=dict)  # For a span, a link in it that leads nowhere.
    tables: TableFinder = field(default_factory=TableFinder)

    @cached_property
    def skipped_by_version(self) -> dict[tuple[int, int | None], set[str]]:
        found: dict[tuple[int, int | None], set[str]] = {}
        for match, entry in self.skipped:
            found.setdefault(match[:2], set()).add(entry.uri)
        return found

    def path(self, entry: Entry) -> str:
        return self.paths([entry])[0]

    def paths(self, entries: Iterable[Entry]) -> list[str]:
        start = len(self.root.rstrip("/")) + 1
        return [it.uri[start:] for it in entries]

    def is_marked(self, match: Match, entry: Entry, split: str | None) -> bool:
        """Whether a marker names the file's span, or lies in its folder or one above it within the span."""
        folders = self.path(entry).split("/")[:-1]
        top = self.patterns[split].span_depth if self.patterns else 0
        above = ("/".join(folders[:depth]) for depth in range(top, len(folders) + 1))
        return not self.marked.isdisjoint([match[:2], (match.span, None), *above])


def is_spanned(config: IngestConfig) -> bool:
    return bool(config.span_column) or any(pattern.placeholders for pattern in patterns_of(config).values())


def patterns_of(config: IngestConfig) -> dict[str | None, Pattern]:
    texts: dict[str | None, str] = (
        {None: config.pattern} if config.pattern else dict(config.input_split.items())
    )
    patterns = {split: Pattern(text) for split, text in texts.items()}
    if len({frozenset(pattern.placeholders) for pattern in patterns.values()}) > 1:
        raise UsageError("Every input split's pattern must have the same placeholders.")
    return patterns


def list_input(config: IngestConfig) -> Listing:
    root, patterns = config.input, patterns_of(config)
    store = storage.store_for(root)
    if not patterns and not config.marker and (entry := store.stat(root)):
        TableFinder().refuse_any([entry])
        return Listing(root.rpartition("/")[0], {None: [(_NO_SPAN, entry)]})

    marker = Pattern(config.marker) if config.marker else None
    listed = [*patterns.values(), *([marker] if marker and marker.placeholders else [])]
    prefix = commonprefix([pattern.prefix for pattern in listed])  # noqa: RUF071
    if marker and not is_spanned(config):
        prefix = ""  # The marker may lie above the pattern's folder.
    depths = [None if it.depth is None else it.depth + it.prefix[len(prefix) :].count("/") for it in listed]
    depth = None if not depths or None in depths else max(it or 0 for it in depths)
    if any(
        formats.traits(it).store_files
        for it in [config.format, *(formats.format_of(it.text) for it in listed)]
    ):
        depth = None
    entries = sorted(store.list(storage.join(root, prefix), depth), key=attrgetter("uri"))
    # A bucket is listed to any depth if at all, while a disk is quick to ask.
    tables = (
        TableFinder(entries, storage.join(root, prefix)) if store.remote and depth != 0 else TableFinder()
    )
    if config.format is None or formats.traits(config.format).store_files:
        entries = _with_stores(entries, store, root, bool(patterns), depth)
        if [entry.uri for entry in entries] == [root]:
            return Listing(root.rpartition("/")[0], {None: [(_NO_SPAN, entries[0])]})

    listing = Listing(root, patterns=patterns, tables=tables)
    if marker:
        entries = _take_markers(listing, marker, entries)
    for split, pattern in patterns.items() or [(None, None)]:
        _take_matches(listing, split, entries, config)
        if not listing.matches[split]:
            searched = storage.join(root, pattern.prefix if pattern else "").rpartition("/")[0]
            if table := tables.around({searched}):
                raise table.refusal()
            raise _nothing_found(listing, pattern, entries)
    return listing


def broken_link(entry: Entry) -> StorageError:
    return StorageError(
        f"Cannot read {entry.uri}: it is a broken link to {os.readlink(entry.uri)}. "
        "Restore what it points to, or remove it."
    )


def _take_matches(listing: Listing, split: str | None, entries: list[Entry], config: IngestConfig) -> None:
    pattern, paths = listing.patterns.get(split), listing.paths(entries)
    matches = list(map(pattern.match, paths)) if pattern else [_NO_SPAN] * len(paths)
    hidden = Hidden(matched := list(compress(paths, matches)), pattern, config.format)
    hidden_paths, output = hidden.among(matched), _output_inside(config) if matched else None
    found = listing.matches[split] = []
    for path, match, entry in zip(paths, matches, entries, strict=True):
        is_data = match and path not in hidden_paths and not (output and entry.uri.startswith(output))
        if match:
            (found if is_data else listing.skipped).append((match, entry))
        if entry.size or not _is_broken_link(entry):
            continue
        if match and is_data:
            listing.broken[match.span] = entry
        # It may have been a folder, whose files would be lost without a word.
        elif pattern and pattern.may_enter(path) and not hidden.has_folder(path):
            if (span := pattern.span_of(path)) is None:
                raise broken_link(entry)
            listing.broken[span] = entry
    if listing.broken and not (pattern and pattern.placeholders and found):
        raise broken_link(next(iter(listing.broken.values())))
    if not pattern:
        listing.tables.refuse_any(entry for _, entry in found)  # Before its folders are offered as patterns.
        _keep_own_files(listing, config)
        if not (config.split or config.split_by):
            own = listing.paths([entry for _, entry in listing.matches[None]])
            refuse_pooling(listing.root, own, [path for path in paths if path not in hidden_paths])


def _is_broken_link(entry: Entry) -> bool:
    return os.path.islink(entry.uri) and not os.path.exists(entry.uri)


def _with_stores(
    entries: list[Entry], store: storage.Store, root: str, has_pattern: bool, depth: int | None
) -> list[Entry]:
    """Each store as one entry. A listing of limited depth may have seen only the top of one."""
    gathered = gather_folders(entries, root if has_pattern else None)
    if depth is None or gathered is entries:
        return gathered
    whole: list[Entry] = []
    for entry in gathered:
        whole += store.list(f"{entry.uri}/") if isinstance(entry, FolderEntry) else [entry]
    return gather_folders(sorted(whole, key=attrgetter("uri")), root)


def _take_markers(listing: Listing, marker: Pattern, entries: list[Entry]) -> list[Entry]:
    """Notes the completion markers, and returns the other entries."""
    if not marker.placeholders and any(
        it.span_depth > it.text.count("/") for it in listing.patterns.values()
    ):
        raise UsageError(
            "The span is in the file's name, so the marker needs it too, as in 'day-{SPAN}.done'."
        )
    others = []
    for entry in entries:
        folder, _, name = listing.path(entry).rpartition("/")
        if match := marker.match(listing.path(entry) if marker.placeholders else name):
            listing.marked.add(match[:2] if marker.placeholders else folder)
        else:
            others.append(entry)
    return others


def _output_inside(config: IngestConfig) -> str | None:
    """What the output's files start with, if they lie among the input's."""
    if config.output == config.input:
        raise UsageError("The output must not be the input folder itself. A folder inside it will do.")
    inside_input = config.output is not None and config.output.startswith(storage.join(config.input, ""))
    return f"{config.output}/" if inside_input else None


def _keep_own_files(listing: Listing, config: IngestConfig) -> None:
    """Without a pattern, data in a subfolder may be a split or another table, so it is never merged in."""
    entries = [entry for _, entry in listing.matches[None]]
    uris = [it.uri for it in entries]
    by_suffix = list(map(formats.format_of, uris))
    listed = media_of(with_metadata_table(config, list(compress(uris, by_suffix))))
    wants_classes = formats.traits(config.format).has_classes and not listed

    def is_own(path: str, named: str | None) -> bool:
        folders = path.split("/")[:-1]
        is_image = formats.traits(named).has_classes and config.format in (None, named)
        if listed and named == listed[0]:
            return True  # The table says which of them to read.
        if wants_classes and named not in (None, config.format):
            return False
        if (is_image and len(folders) == 1) or all(map(PARTITION_FOLDER.fullmatch, folders)):
            return True
        if is_image:
            raise DataError(
                f"{listing.root} has {named} further down ({path}). Name splits with "
                f"input_split, as in train='{folders[0]}/*/*', or read all with the pattern '**/*'."
            )
        if named or (config.format and not formats.traits(config.format).has_classes):
            raise DataError(
                f"{listing.root} has data in a subfolder ({path}). Say what to read with a "
                f"pattern, such as '*', '{folders[0]}/*' or '**/*', or name splits with input_split."
            )
        return False

    own: list[tuple[Match, Entry]] = []
    judged, verdict = None, False  # Files of one folder and format fare alike.
    for found, entry, by_name in zip(listing.matches[None], entries, by_suffix, strict=True):
        named = (type(entry) is FolderEntry and format_of_store(entry)) or by_name
        if (kind := (entry.uri.rpartition("/")[0], named)) != judged:
            judged, verdict = kind, is_own(listing.path(entry), named)
        (own if verdict else listing.skipped).append(found)
    listing.matches[None] = own


def _nothing_found(listing: Listing, pattern: Pattern | None, entries: list[Entry]) -> DataError:
    nearby = f" It holds {listing.path(entries[0])}, for example." if entries else ""
    if pattern:
        return DataError(f"No file in the folder {listing.root} matches {pattern.text!r}.{nearby}")
    if entries:
        return DataError(f"{listing.root} holds no data files.{nearby}")
    hint = " Give the folder as the input and the glob as the pattern." if "*" in listing.root else ""
    return DataError(f"{listing.root} does not exist, or is empty.{hint}")
