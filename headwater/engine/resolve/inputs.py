"""Turns a config into requests: for files, jobs with their spans and pinned inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from headwater import storage
from headwater._util.resources import default_memory
from headwater.engine.resolve.fingerprints import fingerprints
from headwater.engine.resolve.job import Job, QueryRequest, Request
from headwater.engine.resolve.labelling import Listed, folder_labels, media_of, with_metadata_table
from headwater.engine.resolve.listing import Listing, is_spanned, list_input
from headwater.engine.resolve.spans import Found, Spans
from headwater.engine.resolve.table_formats import table_format
from headwater.engine.resolve.tfmd import read_kinds
from headwater.errors import DataError, UsageError
from headwater.options.config import IngestConfig
from headwater.options.ranges import span_range
from headwater.sources import formats
from headwater.sources.base import InputFile
from headwater.sources.folders import FolderEntry, InputFolder, format_of_store
from headwater.sources.labelled import LabelledFile
from headwater.sources.queries.spans import queries_for, wanted_spans
from headwater.sources.registry import FORMATS
from headwater.storage.prefetch import kept_in_memory


def resolve(config: IngestConfig) -> Request:
    if config.backfill:
        raise UsageError("A backfill makes one dataset for each span. Call headwater.backfill for it.")
    return next(resolve_backfill(config))


def resolve_backfill(config: IngestConfig) -> Iterator[Request]:
    """One request for each span that the config asks for, in order, from one listing."""
    output = config.output and storage.normalize(config.output)
    if config.service:
        kinds = read_kinds(config.schema_file)
        for span in wanted_spans(config):
            one = config.model_copy(
                update={"output": output} | ({"span": span, "backfill": None} if config.backfill else {})
            )
            yield QueryRequest(one, (span,), None, queries_for(config, span), schema_kinds=kinds)
        return
    config = config.model_copy(update={"input": storage.normalize(config.input), "output": output})
    if config.is_python_data and config.series and config.span is not None:
        whole = next(resolve_backfill(config.model_copy(update={"span": None})))
        yield replace(whole, config=config, spans=(config.span,))
        return
    if name := table_format(config):
        from headwater.engine.resolve.lake_tables import table_jobs  # Late, since it loads Arrow.

        yield from table_jobs(config, name)
        return
    for option in ("span", "first_span", "window", "backfill"):
        if option in config.dump() and not is_spanned(config):
            raise UsageError(f"{option} needs a pattern with {{SPAN}}, or with {{YYYY}}, {{MM}} and {{DD}}.")
    for name, known in FORMATS.items():
        if known.finder and (found := formats.load(known.finder)(config)):
            config.allow_only(known.options, name)
            yield Job(found[0], (0,), None, name, found[1], schema_kinds=read_kinds(config.schema_file))
            return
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
    given, config = config, with_metadata_table(config, [it.entry.uri for it in chosen])
    format_name, inputs, origins = _inputs(config, listing, chosen)
    if config is not given:
        _refuse_unlisted(chosen, inputs, format_name)
    taken = {found.match[:2] for found in chosen}
    skipped = sorted({uri for it in taken for uri in listing.skipped_by_version.get(it, ())})
    schema_kinds = read_kinds(config.schema_file)
    version = chosen[-1].match.version
    input_spans = {it.entry.uri: it.match.span for it in chosen} if len(window) > 1 else {}
    if input_spans:
        input_spans = {it.uri: input_spans[origin.uri] for it, origin in zip(inputs, origins, strict=True)}
    return Job(
        config,
        tuple(window),
        version,
        format_name,
        inputs,
        tuple(skipped),
        schema_kinds=schema_kinds,
        media_tables=tuple(it.entry for it in _tables_among(chosen, format_name)) if media_of(config) else (),
        input_spans=input_spans,
    )


def _tables_among(chosen: list[Found], media: str) -> list[Found]:
    return [it for it in chosen if formats.format_of(it.entry.uri) != media]


def _refuse_unlisted(chosen: list[Found], inputs: Sequence[InputFile], format_name: str) -> None:
    media = {it.entry.uri for it in chosen if formats.format_of(it.entry.uri) == format_name}
    if unlisted := media.difference(it.uri for it in inputs):
        raise DataError(
            f"No metadata file lists {min(unlisted)}. Add a row for it, or set "
            f"{FORMATS[format_name].path_option} to file_name to read only the listed files."
        )


def _inputs(
    config: IngestConfig, listing: Listing, chosen: list[Found]
) -> tuple[str, tuple[InputFile, ...], Sequence[InputFile]]:
    """The format, the pinned files to read in it, and what the pattern found of each: itself or its table."""
    media, column = media_of(config) or (None, "")
    if config.label_column and not media:
        raise UsageError("label_column needs image_column or audio_column, the column that holds the paths.")
    if media and not (chosen := _tables_among(chosen, media)):
        raise DataError(f"{config.input} holds no table, so nothing has the column {column!r}.")
    entries = [found.entry for found in chosen]
    paths, splits = listing.paths(entries), [found.split for found in chosen]
    given = None if config.format == media else config.format
    stores = {format_of_store(it) if type(it) is FolderEntry else None for it in entries}
    format_name = (
        given or (len(stores) == 1 and stores.pop()) or formats.common_format([it.uri for it in entries])
    )
    traits, listed = formats.traits(format_name), formats.traits(media)
    if format_name not in FORMATS:
        formats.source_class(format_name)  # A wrong name fails before any work.
    config.allow_only(traits.options + listed.options, format_name)

    is_in_folders = traits.has_classes and not media
    nothing = [None] * len(chosen)
    labels = folder_labels(paths, splits, listing.patterns, config) if is_in_folders else nothing
    files = _pin(Listed(entries, paths, splits, labels, nothing), config)
    if media:
        from headwater.engine.resolve.media_tables import listed_files  # Late, since it loads Arrow.

        named, tables = listed_files(files, format_name, column, listing.root, config)
        return media, _pin(named, config), tables
    return format_name, files, files


def _pin(files: Listed, config: IngestConfig) -> tuple[InputFile, ...]:
    inputs: list[InputFile] = []
    allowed, room = set(config.labels), (config.memory or default_memory()) // 8
    entries = files.entries if config.uses_beam else kept_in_memory(files.entries, room)
    for entry, path, split, label, row, fingerprint in zip(
        entries,
        files.paths,
        files.splits,
        files.labels,
        files.rows,
        fingerprints(entries, config),
        strict=True,
    ):
        if isinstance(entry, FolderEntry):
            inputs.append(InputFolder.of(entry, path, split, fingerprint))
        elif label is None and row is None:
            inputs.append(InputFile(entry, path, split, fingerprint))
        elif allowed and label and label not in allowed:
            raise DataError(
                f"{entry.uri} has the class {label!r}, which is not in labels. Add it at the end."
            )
        else:
            if row:
                fingerprint += f" listed:{row.origin}"
            inputs.append(LabelledFile(entry, path, split, fingerprint, label, row))
    return tuple(inputs)
