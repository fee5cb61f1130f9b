"""Writes transformed examples as a dataset: the graph is a source, and the engine does the rest."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
from tfx import types
from tfx.types import artifact_utils

from headwater._util.digests import digest
from headwater._util.parallel import ordered_map
from headwater._util.resources import default_memory, usable_cores
from headwater.components.job import DATASET_ID
from headwater.components.stock_formats import format_properties
from headwater.components.stored_examples import StoredExamples
from headwater.components.transform.graph import SavedGraph
from headwater.dataset.manifest import TRANSFORMED
from headwater.engine.resolve.job import Job
from headwater.engine.run.launch import write_into
from headwater.engine.statistics.tables import StatisticsOptions, TableSummary
from headwater.options.config import IngestConfig
from headwater.sources.base import Batch, InputFile, Piece, Reading, Sample, Source
from headwater.sources.example_blocks import Block
from headwater.tools.statistics import SummaryFolder, threads_for


@dataclass(frozen=True)
class InPassing:
    """Statistics to take of the transformed rows, and where each file's are to go."""

    options: StatisticsOptions
    folder: SummaryFolder


def transformed(
    graph: SavedGraph, file: InputFile, workers: int, options: StatisticsOptions | None, total: TableSummary
) -> Iterator[pa.Table]:
    """The file's transformed rows. With `options`, their statistics are added to `total`."""

    def work(block: Block) -> tuple[pa.Table, TableSummary]:
        table = graph.apply(block)
        if options is None:
            return table, TableSummary()
        columns = {name: it.chunk(0) for name, it in zip(table.column_names, table.columns, strict=True)}
        return table, TableSummary.of(columns, len(table), options, block.first_row)

    with closing(ordered_map(work, graph.blocks(file), workers)) as results:
        for table, summary in results:
            total.add(summary)
            yield table


class _GraphSource(Source):
    def __init__(
        self, config: IngestConfig, graph: SavedGraph, statistics: InPassing | None, size: int
    ) -> None:
        super().__init__(config)
        self._graph, self._statistics, self._size = graph, statistics, size

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        workers = 1 if self.config.uses_beam else threads_for(piece.file, self._size, usable_cores())
        options, total = self._statistics.options if self._statistics else None, TableSummary()
        yield from map(Batch, transformed(self._graph, piece.file, workers, options, total))
        if self._statistics:
            self._statistics.folder.save(piece.file, total)

    def takes_partition(self, key: str) -> bool:
        return False

    def sample(self, file: InputFile) -> Sample:
        """The schema is known, so nothing is read to guess it."""
        return Sample([pa.table({name: pa.nulls(0) for name in self._graph.kinds})], None)


@dataclass(frozen=True, kw_only=True)
class _TransformJob(Job):
    """As with a user's Reader, the dataset's id comes from what was written, since code decides that."""

    graph: SavedGraph
    statistics: InPassing | None

    def source(self) -> Source:
        return _GraphSource(self.config, self.graph, self.statistics, sum(it.size for it in self.inputs))

    @cached_property
    def id(self) -> str:
        return digest(
            [TRANSFORMED, self.config.statistics, [(it.split, it.fingerprint) for it in self.inputs]]
        )


def materialize(
    examples: StoredExamples,
    splits: Sequence[str],
    graph: SavedGraph,
    target: types.Artifact,
    statistics: InPassing | None,
    has_statistics: bool,
    beam_args: Sequence[str],
) -> None:
    target.split_names = artifact_utils.encode_split_names(list(splits))
    if not splits:
        return
    payload = "parquet" if examples.is_own_parquet else "example"
    options = {
        "input": examples.uri,
        "input_split": {it: f"Split-{it}/*" for it in splits},
        "format": TRANSFORMED,
        "payload": payload,
        "shuffle": False,
        "allow_empty": True,
        "statistics": has_statistics,
        "memory": default_memory() // 2,  # TensorFlow takes its share.
        "beam_args": beam_args,
    }
    files, span = (
        tuple(it for split in splits for it in examples.pinned_files(split)),
        examples.span,
    )
    job = _TransformJob(
        IngestConfig.parse(options),
        (span,),
        None,
        TRANSFORMED,
        files,
        schema_kinds=graph.kinds,
        graph=graph,
        statistics=statistics,
    )
    dataset = write_into(job, target.uri)
    for name, value in (format_properties(payload) | {DATASET_ID: dataset.id}).items():
        target.set_string_custom_property(name, value)
    target.span = span
    target.set_int_custom_property("span", span)
