"""Runs tf.Transform's analyzers over the engine's batches, and writes the graph and the cache."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from tensorflow_transform.beam import analyzer_cache
from tfx.dsl.io import fileio
from tfx.utils import io_utils

from headwater._util.beam_jobs import run_pipeline
from headwater._util.digests import digest
from headwater._util.resources import usable_cores
from headwater.components.stock_executor import LOG
from headwater.components.stored_examples import StoredExamples
from headwater.components.transform.raw_features import RawFeatures
from headwater.components.transform.runner import ReadBlocks, ThreadRunner, UnsupportedError
from headwater.engine.run.options import names_a_runner
from headwater.sources.base import InputFile


class Analysis:
    def __init__(
        self, function: Callable[..., Any], schema: Any, properties: dict[str, Any], beam_args: Sequence[str]
    ) -> None:
        self._function, self._beam_args = function, beam_args
        self._is_v1, self._save_options = (
            bool(properties.get("force_tf_compat_v1")),
            properties.get("save_options"),
        )
        self.inputs = tft.get_analyze_input_columns(function, RawFeatures(schema).type_specs, self._is_v1)
        self._raw = RawFeatures(schema, self.inputs)

    def graph_inputs(self) -> list[str]:
        """The inputs that the finished graph reads, where `inputs` are those that the analyzers do."""
        return tft.get_transform_input_columns(self._function, self._raw.type_specs, self._is_v1)

    def run(
        self,
        splits: Sequence[tuple[StoredExamples, str]],
        folder: str,
        scratch: str,
        old_cache: str | None,
        new_cache: str | None,
    ) -> None:
        """Writes what TFTransformOutput reads into `folder`."""
        build = partial(self._build, self._by_key(splits), folder, scratch, old_cache, new_cache)
        if not names_a_runner(self._beam_args):
            try:
                build((runner := ThreadRunner()).pipeline)
            except (UnsupportedError, RuntimeError) as error:  # tf.Transform wraps it in the second.
                if not isinstance(cause := error.__cause__ or error, UnsupportedError):
                    raise
                LOG.warning("Transform analyzes on Beam's own runner, because an analyzer uses %s.", cause)
            else:
                runner.finish(usable_cores())
                return
        run_pipeline(self._beam_args, build)

    def _by_key(self, splits: Sequence[tuple[StoredExamples, str]]) -> dict[Any, list[InputFile]]:
        """The cache knows a split by its content, wherever it lies, and by the defaults for its gaps."""
        found = {}
        for examples, split in splits:
            files = examples.pinned_files(split)
            name = digest([[it.fingerprint for it in files], self._raw.defaults])
            while analyzer_cache.DatasetKey(name) in found:  # Two spans may hold the same rows.
                name = digest(name)
            found[analyzer_cache.DatasetKey(name)] = files if self.inputs else []
        return found

    def _build(
        self,
        splits: dict[Any, list[InputFile]],
        folder: str,
        scratch: str,
        old_cache: str | None,
        new_cache: str | None,
        pipeline: Any,
    ) -> None:
        with tft_beam.Context(
            temp_dir=scratch, force_tf_compat_v1=self._is_v1, save_options=self._save_options
        ):
            cache: Any = {} if new_cache else None
            unknown = list(splits)
            if old_cache:
                cache = pipeline | "ReadCache" >> analyzer_cache.ReadAnalysisCacheFromFS(old_cache, unknown)
            if cache:
                unknown = tft_beam.analysis_graph_builder.get_analysis_dataset_keys(
                    self._function, self._raw.type_specs, unknown, cache, self._is_v1
                )
            LOG.info("Transform analyzes %d of %d splits.", len(unknown), len(splits))
            data = {
                key: pipeline | f"Read[{key.key}]" >> ReadBlocks(files, self._raw.blocks, self._raw.batch)
                if key in unknown
                else None
                for key, files in splits.items()
            }
            analyze = tft_beam.AnalyzeDatasetWithCache(self._function, pipeline=pipeline)
            graph, news = (data, cache, self._raw.config) | "Analyze" >> analyze
            _ = graph | "WriteGraph" >> tft_beam.WriteTransformFn(folder)
            raw_folder = os.path.join(folder, tft.TFTransformOutput.RAW_METADATA_DIR)
            _ = tft.DatasetMetadata(self._raw.schema) | "WriteSchema" >> tft_beam.WriteMetadata(
                raw_folder, pipeline
            )
            if old_cache and new_cache:
                # Only the spans of this run, or the cache would grow for ever.
                for name in (it.key for it in splits if fileio.isdir(os.path.join(old_cache, it.key))):
                    io_utils.copy_dir(os.path.join(old_cache, name), os.path.join(new_cache, name))
            if new_cache and news:
                _ = news | "WriteCache" >> analyzer_cache.WriteAnalysisCacheToFS(pipeline, new_cache, splits)
