"""Turns one snapshot of a Delta Lake or Iceberg table into jobs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from headwater import storage
from headwater._util.digests import digest
from headwater._util.parallel import ordered_map
from headwater.engine.resolve.fingerprints import fingerprints
from headwater.engine.resolve.job import Job
from headwater.engine.resolve.tfmd import read_kinds
from headwater.errors import DataError, UsageError, naming, suggest
from headwater.options.config import IngestConfig
from headwater.options.ranges import span_range, to_span
from headwater.sources import formats
from headwater.sources.lake.snapshot import DataFile, Snapshot, TableFile
from headwater.sources.registry import FORMATS
from headwater.storage import Entry


def table_jobs(config: IngestConfig, format_name: str) -> Iterator[Job]:
    """One for each span that the config asks for."""
    given = config.dump()
    config.allow_only(FORMATS[format_name].options, format_name)
    if wrong := [it for it in ("pattern", "input_split", "marker") if it in given]:
        raise UsageError(f"{wrong[0]} is for files. Choose a table's rows with where or span_column.")
    spanned = [it for it in ("span", "first_span", "window", "backfill") if it in given]
    if spanned and not config.span_column:
        raise UsageError(f"{spanned[0]} needs span_column, the partition column whose values are the spans.")
    with naming(f"the table {config.input}"):
        snapshot: Snapshot = formats.load(FORMATS[format_name].snapshots or "")(config.input, config.snapshot)
    by_span = _by_span(snapshot, config)
    spanless = [it.uri for it in by_span.pop(None, [])]
    available = sorted(it for it in by_span if it is not None and it >= config.first_span)
    kinds, hopeless = read_kinds(config.schema_file), set()
    if config.where:
        from headwater.engine.resolve.file_skipping import cannot_match  # Late, since it needs DuckDB.

        hopeless = cannot_match(snapshot.files, snapshot.columns, config, kinds)
    for span in _wanted_spans(available, config):
        window = [it for it in available if it <= span]
        window = window if config.window == "all" else window[-config.window :]
        own = config.model_copy(update={"span": span, "backfill": None}) if config.backfill else config
        files = [file for it in window for file in by_span[it]]
        # One is read all the same, so that the run knows the columns and can say that no row passed.
        wanted = [it for it in files if it.uri not in hopeless] or files[:1]
        with naming(f"the table {config.input}"):
            inputs = _pinned(wanted, snapshot, config)
        yield Job(
            own,
            tuple(window),
            None,
            format_name,
            inputs,
            (*spanless, *sorted({it.uri for it in files} - {it.uri for it in wanted})),
            schema_kinds=kinds,
            snapshot=snapshot.record,
            input_spans={file.uri: it for it in window[:-1] for file in by_span[it]},
        )


def _by_span(snapshot: Snapshot, config: IngestConfig) -> dict[int | None, list[DataFile]]:
    """Under None are the files whose partition has no value."""
    files, column = sorted(snapshot.files, key=lambda it: it.uri), config.span_column
    if not column:
        return {0: files}
    by_span = defaultdict(list)
    for file in files:
        if column not in file.partition:
            raise UsageError(
                f"span_column: {file.uri} is not partitioned by the values or the days of {column!r}. "
                f"{suggest(column, file.partition) if file.partition else 'It has no such partition at all.'}"
            )
        value, span = file.partition[column], -1
        with suppress(ValueError, TypeError):
            span = int(to_span(str(value)))
        if value is not None and span < 0:
            raise DataError(
                f"span_column: {value} in {column!r} is not a whole number from 0, or a date from 1970."
            )
        by_span[None if value is None else span].append(file)
    return by_span


def _wanted_spans(available: list[int], config: IngestConfig) -> list[int]:
    if config.backfill:
        first, last = span_range(config.backfill)
        wanted, what = [it for it in available if first <= it <= last], f"span in {config.backfill}"
    elif config.span is None:
        wanted, what = available[-1:], "span"
    else:
        wanted, what = [it for it in available if it == config.span], f"span {config.span}"
    if not wanted:
        known = f" Its spans run from {available[0]} to {available[-1]}." if available else ""
        raise DataError(f"{config.input} has no {what}.{known}")
    return wanted


def _pinned(files: Sequence[DataFile], snapshot: Snapshot, config: IngestConfig) -> tuple[TableFile, ...]:
    def listed(file: DataFile) -> Entry:
        entry = storage.store_for(file.uri).stat(file.uri)
        if entry is None or entry.size != file.size:
            raise DataError(
                f"Snapshot {snapshot.record.id} of {config.input} needs {file.uri}, which is "
                f"{'not of the stated size' if entry else 'gone'}. Was the table vacuumed?"
            )
        return entry

    requests = storage.requests_at_once(*(it.uri for it in files[:1]))
    entries = list(ordered_map(listed, files, requests))
    inputs, schema = [], digest(snapshot.columns)
    for file, entry, fingerprint in zip(files, entries, fingerprints(entries, config), strict=True):
        deleted, path = file.deleted(), file.uri.rpartition("/")[2]
        constants = {**snapshot.defaults, **file.constants}
        # The same bytes give other rows after a delete or a change of schema.
        meaning = digest(
            [schema, {name: str(it) for name, it in constants.items() if it is not None}, deleted.hex()]
        )
        inputs.append(
            TableFile(
                entry, path, None, f"{fingerprint} table:{meaning}", snapshot.columns, constants, deleted
            )
        )
    return tuple(inputs)
