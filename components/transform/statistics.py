"""The statistics, schemas and anomalies from before and after the transform."""

import json
import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow_data_validation as tfdv
from tfx.components.transform.stats_options_util import StatsType
from tfx.dsl.io import fileio
from tfx.types import artifact_utils
from tfx.utils import io_utils

from headwater import storage
from headwater._util.beam_jobs import run_pipeline
from headwater.components.example_statistics import FILE_NAME, statistics_of
from headwater.components.job import Artifacts
from headwater.components.stats_options import engine_options, why_only_tfdv
from headwater.components.stock_executor import LOG
from headwater.components.stored_examples import StoredExamples
from headwater.components.transform.graph import SavedGraph
from headwater.components.transform.materialize import InPassing, transformed
from headwater.components.transform.raw_features import RawFeatures
from headwater.components.transform.runner import ReadBlocks
from headwater.engine.resolve.tfmd import SCHEMA_FILE
from headwater.engine.statistics.tables import StatisticsOptions, TableSummary
from headwater.sources.base import InputFile
from headwater.sources.example_blocks import Block
from headwater.tools.statistics import SummaryFolder, summarize_files


class Statistics:
    """`update` is the user's stats_options_updater_fn."""

    def __init__(
        self,
        outputs: Artifacts,
        graph: SavedGraph,
        update: Callable[[Any, Any], Any],
        beam_args: Sequence[str],
        scratch: str,
    ) -> None:
        self._outputs, self._graph, self._update = outputs, graph, update
        self._beam_args, self._scratch = beam_args, scratch
        self._after = self._options(StatsType.POST_TRANSFORM, graph.schema, vocab_paths=_vocabularies(graph))
        folder = SummaryFolder(storage.join(scratch, "after"))
        self.in_passing = (
            None if why_only_tfdv(self._after) else InPassing(engine_options(self._after), folder)
        )

    def _options(self, kind: StatsType, schema: Any, **more: Any) -> tfdv.StatsOptions:
        copy = type(schema).FromString(schema.SerializeToString())
        return self._update(kind, tfdv.StatsOptions(schema=copy, use_sketch_based_topk_uniques=True, **more))

    def write_before(self, splits: Sequence[tuple[StoredExamples, str]], raw: RawFeatures) -> None:
        """Of the analyzed splits, and of the features that `preprocessing_fn` reads."""
        options = self._options(StatsType.PRE_TRANSFORM, raw.schema)
        if reason := why_only_tfdv(options):
            files = [file for examples, split in splits for file in examples.files(split)]
            statistics = self._by_tfdv(reason, "pre", ReadBlocks(files, raw.blocks, raw.batch), options)
        else:
            own = engine_options(options)
            own = replace(own, features=raw.names & (own.features or raw.names))
            statistics = statistics_of(splits, own, self._beam_args, storage.join(self._scratch, "before"))
        self._write("pre", statistics, options)

    def write_after(self, files: Sequence[InputFile], were_written: bool) -> None:
        """Of all transformed splits together."""
        if not self.in_passing:
            read = ReadBlocks(files, self._graph.blocks, partial(_list_batch, self._graph))
            statistics = self._by_tfdv(why_only_tfdv(self._after), "post", read, self._after)
        else:
            options, folder = self.in_passing.options, self.in_passing.folder
            summarize = partial(_summarize_transformed, self._graph, options)
            total = (
                folder.total(files)
                if were_written
                else summarize_files(files, summarize, self._beam_args, folder.uri)
            )
            statistics = total.to_proto(options)
        self._write("post", statistics, self._after)
        if self._after.schema is not None:
            anomalies = tfdv.validate_statistics(statistics, self._after.schema)
            io_utils.write_bytes_file(
                self._path("post_transform_anomalies", "SchemaDiff.pb"), anomalies.SerializeToString()
            )

    def _by_tfdv(self, reason: str | None, side: str, read: ReadBlocks, options: tfdv.StatsOptions) -> Any:
        LOG.warning("Transform leaves the %s-transform statistics to TFDV, because %s.", side, reason)
        path = os.path.join(self._scratch, f"{side}.pb")

        def build(pipeline: Any) -> None:
            _ = pipeline | read | tfdv.GenerateStatistics(options) | tfdv.WriteStatisticsToBinaryFile(path)

        run_pipeline(self._beam_args, build)
        return tfdv.load_stats_binary(path)

    def _path(self, output: str, name: str) -> str:
        return os.path.join(artifact_utils.get_single_uri(self._outputs[output]), name)

    def _write(self, side: str, statistics: Any, options: tfdv.StatsOptions) -> None:
        data = statistics.SerializeToString(deterministic=True)
        io_utils.write_bytes_file(self._path(f"{side}_transform_stats", FILE_NAME), data)
        if options.schema is not None:
            io_utils.write_pbtxt_file(self._path(f"{side}_transform_schema", SCHEMA_FILE), options.schema)


def _vocabularies(graph: SavedGraph) -> dict[str, str]:
    """The files that `preprocessing_fn` named with tft.annotate_asset or as vocabularies."""
    path = os.path.join(graph.folder, graph.output.TRANSFORMED_METADATA_DIR, graph.output.ASSET_MAP)
    names = json.loads(io_utils.read_string_file(path)) if fileio.exists(path) else {}
    return {
        key: os.path.join(graph.output.transform_savedmodel_dir, "assets", it) for key, it in names.items()
    }


def _summarize_transformed(
    graph: SavedGraph, options: StatisticsOptions, file: InputFile, workers: int
) -> TableSummary:
    deque(transformed(graph, file, workers, options, total := TableSummary()), maxlen=0)
    return total


def _list_batch(graph: SavedGraph, block: Block) -> pa.RecordBatch:
    """TFDV takes only lists."""
    table = graph.apply(block)
    columns, edges = [it.chunk(0) for it in table.columns], np.arange(len(table) + 1)
    lists = [
        it if pa.types.is_large_list(it.type) else pa.LargeListArray.from_arrays(edges, it) for it in columns
    ]
    return pa.RecordBatch.from_arrays(lists, table.column_names)
