"""Applies a saved transform graph to blocks of Examples."""

import math
from collections.abc import Iterator
from threading import Lock
from typing import Any

import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_metadata.proto.v0 import schema_pb2

from headwater.components.transform.raw_features import RawFeatures
from headwater.components.transform.to_arrow import columns_of
from headwater.components.transform.to_tensors import TensorMaker
from headwater.engine.resolve.tfmd import kinds_by_type
from headwater.errors import UsageError
from headwater.sources.base import InputFile
from headwater.sources.example_blocks import BLOCK_ROWS, Block

_KINDS = kinds_by_type()
_MOST_DENSE_VALUES = 1 << 22  # In the output of one block. A one-hot output can be far larger than its input.


class SavedGraph:
    """The output of an analysis in `folder`. A copy on a Beam worker loads it again."""

    def __init__(self, folder: str, raw_schema: schema_pb2.Schema, inputs: list[str]) -> None:
        self.folder, self.output = folder, tft.TFTransformOutput(folder)
        self._raw, self.inputs = RawFeatures(raw_schema, inputs), inputs
        self.schema, self._specs = (
            self.output.transformed_metadata.schema,
            self.output.transformed_feature_spec(),
        )
        self.kinds = {it.name: _KINDS[it.type] for it in self.schema.feature}
        width = sum(
            math.prod(it.shape) for it in self._specs.values() if isinstance(it, tf.io.FixedLenFeature)
        )
        self._block_rows = min(max(_MOST_DENSE_VALUES // max(width, 1), 1), BLOCK_ROWS)
        self._tensors, self._function, self._loading = TensorMaker(self._raw.config), None, Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return SavedGraph, (self.folder, self._raw.schema, self.inputs)

    def _loaded(self) -> Any:
        with self._loading:
            if self._function is None:
                layer = self.output.transform_features_layer()
                function = tf.function(lambda inputs: layer(inputs), autograph=False)
                self._function = function.get_concrete_function(self._tensors.type_specs)
            return self._function

    def apply(self, block: Block) -> pa.Table:
        outputs = self._loaded()(self._tensors(self._raw.batch(block)))
        columns = dict(
            it for name, spec in self._specs.items() for it in columns_of(name, spec, outputs[name])
        )
        (shortest, few), (longest, many) = (
            pick(columns.items(), key=lambda it: len(it[1])) for pick in (min, max)
        )
        if len(few) != len(many):
            raise UsageError(
                f"preprocessing_fn returned {len(few):,} rows of {shortest!r} and {len(many):,} of "
                f"{longest!r} for {block.rows:,} rows. Every output's first dimension must be as long."
            )
        return pa.table(columns)

    def blocks(self, file: InputFile) -> Iterator[Block]:
        return self._raw.blocks(file, self._block_rows)
