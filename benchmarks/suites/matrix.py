"""Each source and some odd shapes through each interface, small and large, against the best script."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks import databases, formats, shapes
from benchmarks.datasets import Data, cached, taxi
from benchmarks.harness import WARM_UP_ROWS, ContenderError, Entry, Result, measure
from benchmarks.report import markdown, markdown_line
from benchmarks.suites.beam import RUNNER
from benchmarks.warm import WarmProcess

SMALL_ROWS = 1000
TABLES = ("small", "large", "peers")
_BEAM_FACTOR = 4  # Beam's start takes several times as long as the rows of a large input.
_LEAST_PEER_RUNS = 5  # Those times are within a few percent of each other.


class Input(NamedTuple):
    name: str
    dataset: Callable[[int], Data]
    rows: int  # At the large size: what the script converts in about four seconds.
    script_rows: int = sys.maxsize  # Fewer, where it would take minutes.
    beam_factor: int = _BEAM_FACTOR  # Not for many small files, nor for one that is huge already.


def _inputs(taxi_postgres: Callable[[int], Data]) -> list[Input]:
    return [
        Input("CSV", taxi, 400_000),
        Input("Gzipped CSV", formats.taxi_gzip, 400_000),
        Input("Parquet", formats.taxi_parquet, 400_000),
        Input("Delta Lake", formats.taxi_delta, 400_000),
        Input("Iceberg", formats.taxi_iceberg, 400_000),
        Input("PostgreSQL", taxi_postgres, 400_000),
        Input("SQLite", databases.taxi_sqlite, 400_000),
        Input("DuckDB", databases.taxi_duckdb, 400_000),
        Input("Avro", formats.taxi_avro, 400_000),
        Input("ORC", formats.taxi_orc, 400_000),
        Input("Arrow IPC", formats.taxi_arrow, 400_000),
        Input("JSON Lines", formats.taxi_json, 300_000),
        Input("Text lines", shapes.sentences, 1_000_000),
        Input("TFRecord import", formats.taxi_records, 1_000_000),
        Input("Images of 1 kB", formats.jpegs, 50_000, beam_factor=1),
        Input("Images of 10 kB", partial(formats.jpegs, side=192), 20_000, beam_factor=1),
        Input("Audio of 3 kB", formats.recordings, 20_000, beam_factor=1),
        Input("WebDataset", formats.webdataset, 20_000),
        Input("NumPy", formats.features_npy, 600_000),
        Input("HDF5", formats.features_hdf5, 600_000),
        Input("Zarr", formats.features_zarr, 600_000),
        Input("LMDB", formats.features_lmdb, 600_000),
        Input("3 columns, CSV", shapes.ratings, 2_000_000),
        Input("1,000 columns, CSV", shapes.wide_csv, 6000),
        Input("1,000 columns, Parquet", shapes.wide_parquet, 6000),
        Input("Long text, JSON Lines", shapes.documents, 25_000),
        Input("Long quoted text, CSV", shapes.quoted_documents, 25_000),
        Input("Token lists, Parquet", shapes.token_lists, 200_000),
        Input("Embeddings, Parquet", shapes.embeddings, 40_000),
        Input("Mostly missing, CSV", shapes.mostly_missing, 150_000),
        Input("Tiny files, CSV", shapes.tiny_files, 20_000 * shapes.ROWS_PER_TINY_FILE, beam_factor=1),
        Input("One huge file, CSV", taxi, 4_000_000, script_rows=400_000, beam_factor=1),
    ]


_LAKE_TABLES, _DATABASES = ("Delta Lake", "Iceberg"), ("PostgreSQL", "SQLite", "DuckDB")
_SCRIPT = Entry("Script", "script", peer=True)
_SCRIPT_PROCESS = Entry("Script's process", "script_process", peer=True)
_DRAIN = Entry("Draining", "database_drain", peer=True)
_FUNCTION = Entry("Function", "function", {"statistics": False})
_STATISTICS = Entry("With statistics", "function")
_COMMAND = Entry("Command", "command", {"flags": ["--no-statistics"]})
_BEAM = Entry("Beam", "function", {"statistics": False, **RUNNER})
ENTRIES = [
    _SCRIPT,
    _FUNCTION,
    _STATISTICS,
    _COMMAND,
    Entry("Component", "component", {"name": "FileBasedExampleGen", "statistics": False}),
    _BEAM,
]


def lines(repeat: int, max_rows: int, only: Sequence[str]) -> Iterator[str]:
    """A word of `only` narrows the tables or the interfaces if it names one, and otherwise the inputs."""
    words = {word.lower() for word in only}
    tables = [it for it in TABLES if it in words] or TABLES
    named = {it.name.lower().split()[-1]: it for it in ENTRIES}
    entries = [it for word, it in named.items() if word in words] or ENTRIES
    words -= {*TABLES, *named}
    with ExitStack() as stack:
        inputs = _inputs(stack.enter_context(databases.taxi_postgres()))
        if unknown := [word for word in words if not any(word in it.name.lower() for it in inputs)]:
            raise click.UsageError(f"The matrix has no table, interface or input {unknown[0]!r}.")
        inputs = [it for it in inputs if not words or any(word in it.name.lower() for word in words)]
        inputs = [it._replace(rows=min(it.rows, max_rows)) for it in inputs]
        matrix = _Matrix(stack, repeat)
        for table in tables:
            if table == "peers":
                yield from matrix.against_peers(inputs)
            else:
                yield from matrix.against_script(table, inputs, entries)
    if matrix.errors:
        raise ContenderError("\n".join(map(str, matrix.errors)))


class _Matrix:
    def __init__(self, stack: ExitStack, repeat: int) -> None:
        self._repeat, self.errors = repeat, list[ContenderError]()
        self._processes = {
            it.name: stack.enter_context(WarmProcess(it, it if it.peer or it is _STATISTICS else _FUNCTION))
            for it in [*ENTRIES, _DRAIN]
        }

    def _measure(self, entry: Entry, source: Input, data: Data, repeat: int = 1) -> Result | None:
        try:
            warm_up = source.dataset(WARM_UP_ROWS)
            if entry is _DRAIN:  # Which leaves no records to count.
                data, warm_up = replace(data, rows=0), replace(warm_up, rows=0)
            return self._processes[entry.name].measure(data, warm_up, max(repeat, self._repeat))
        except ContenderError as error:
            self.errors.append(error)
            return None

    def against_script(self, size: str, inputs: Sequence[Input], entries: Sequence[Entry]) -> Iterator[str]:
        title = f"{size.title()} inputs: speed ÷ the best script's, then seconds (CPU seconds)"
        starts = {}
        if _COMMAND in entries and _SCRIPT in entries:
            starts[_SCRIPT.name] = measure(_SCRIPT_PROCESS, taxi, WARM_UP_ROWS, 1).seconds
        if size == "small":  # One that differs from another only by its size is left out.
            inputs = [
                it._replace(rows=min(it.rows, SMALL_ROWS)) for it in inputs if it.script_rows == sys.maxsize
            ]
            if entries is ENTRIES:
                entries = [it for it in entries if it is not _BEAM]  # It would only time its start.
        elif _BEAM in entries and (empty := self._measure(_BEAM, Input("", taxi, 0), taxi(WARM_UP_ROWS), 3)):
            starts[_BEAM.name] = empty.seconds
            title += (
                f". Beam reads up to {_BEAM_FACTOR} times the rows, and its speed leaves out the "
                f"{empty.seconds:.1f} s that it takes for {WARM_UP_ROWS} rows"
            )
        yield markdown(title, ["Input", "Rows", *(it.name for it in entries)], []).rstrip()
        for source in inputs:
            results = {it.name: self._measure(it, source, _data(source, it, size)) for it in entries}
            yield markdown_line(
                [source.name, f"{source.rows:,}", *(_cell(it, results, starts) for it in entries)]
            )
        yield ""

    def against_peers(self, inputs: Sequence[Input]) -> Iterator[str]:
        """What it costs that the rows are in a table or a database, and not in a file."""
        if not (inputs := [it for it in inputs if it.name in _LAKE_TABLES + _DATABASES]):
            return
        title = "Tables and databases through the function: time ÷ the peer's, then its seconds (CPU seconds)"
        header = ["Input", "Rows", "Seconds", "Plain Parquet", "Draining the driver", "Uncompressed Arrow"]
        yield markdown(title, header, []).rstrip()
        for source in inputs:
            data, is_table = source.dataset(source.rows), source.name in _LAKE_TABLES
            cases = [
                (_FUNCTION, data),
                (_FUNCTION, formats.taxi_parquet(source.rows)) if is_table else None,
                None if is_table else (_DRAIN, data),
                None if is_table else (_FUNCTION, formats.taxi_plain_arrow(source.rows)),
            ]
            ours, *peers = (it and self._measure(it[0], source, it[1], _LEAST_PEER_RUNS) for it in cases)
            cells = [
                f"**{ours.seconds / it.seconds:.2f}** {_times(it)}" if ours and it else "" for it in peers
            ]
            yield markdown_line([source.name, f"{source.rows:,}", _times(ours) if ours else "failed", *cells])
        yield ""


def _data(source: Input, entry: Entry, size: str) -> Data:
    data = source.dataset(min(source.rows, source.script_rows) if entry.peer else source.rows)
    if entry is not _BEAM or size == "small" or (factor := source.beam_factor) == 1:
        return data
    if data.path.is_dir():
        return source.dataset(source.rows * factor)

    def link(folder: Path) -> None:
        folder.mkdir()
        for number in range(factor):
            os.link(data.path, folder / f"{number}-{data.path.name}")

    return Data(cached(f"{factor}-of-{data.path.name.replace('.', '-')}", link), data.rows * factor)


def _times(result: Result) -> str:
    return f"{result.seconds:.{3 if result.seconds < 0.1 else 2}f} ({result.cpu_seconds:.2f})"


def _cell(entry: Entry, results: Mapping[str, Result | None], starts: Mapping[str, float]) -> str:
    """The command's time includes its imports, so there the script's are added to its own."""
    if not (result := results[entry.name]):
        return "failed"
    seconds = result.seconds - starts.get(entry.name, 0)
    if entry.peer or not (peer := results.get(_SCRIPT.name)) or seconds <= 0:
        return _times(result)
    peer_seconds = result.rows / peer.rate + (starts[_SCRIPT.name] if entry is _COMMAND else 0)
    return f"**{peer_seconds / seconds:.1f}x** {_times(result)}"
