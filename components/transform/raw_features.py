"""Decodes Examples as the record batches that the schema describes."""

from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.public import tfxio
from tfx_bsl.tfxio.tensor_representation_util import GetSourceColumnsFromTensorRepresentation

from headwater.engine.encode.columns import KINDS
from headwater.kernels.buffers import list_items, validity
from headwater.sources.base import InputFile
from headwater.sources.example_blocks import BLOCK_BYTES, BLOCK_ROWS, Block, read_blocks


class RawFeatures:
    """The features behind the named inputs of `preprocessing_fn`, or behind all of them."""

    def __init__(self, schema: schema_pb2.Schema, inputs: Collection[str] | None = None) -> None:
        whole = tfxio.TFExampleBeamRecord("tfrecords_gzip", schema=schema)
        self.schema, self.type_specs, self._inputs = schema, whole.TensorAdapter().OriginalTypeSpecs(), inputs
        # TFXIO's own Project loses the inputs that a schema with some representations leaves to be inferred.
        layouts = {
            name: it for name, it in whole.TensorRepresentations().items() if inputs is None or name in inputs
        }
        self.names = frozenset(
            path.initial_step()
            for it in layouts.values()
            for path in GetSourceColumnsFromTensorRepresentation(it)
        )
        columns = pa.schema(it for it in whole.ArrowSchema() if it.name in self.names)
        self.config = tfxio.TensorAdapterConfig(columns, layouts, self.type_specs)
        dense = [it.dense_tensor for it in layouts.values() if it.HasField("dense_tensor")]
        self._fixed = {
            it.column_name: (int(np.prod([dim.size for dim in it.shape.dim])), it.HasField("default_value"))
            for it in dense
        }
        self.defaults = sorted(str(it) for it in dense if it.HasField("default_value"))

    def __reduce__(self) -> tuple[object, ...]:
        return _from_bytes, (self.schema.SerializeToString(), self._inputs)

    def blocks(self, file: InputFile, most_rows: int = BLOCK_ROWS) -> Iterator[Block]:
        """Each block has a fixed cost for each feature, which a wide table needs many rows to repay."""
        return read_blocks(file, most_rows, BLOCK_BYTES * min(1 + len(self.names) // 64, 4))

    def batch(self, block: Block) -> pa.RecordBatch:
        parts, row = [], block.first_row
        for rows, lists in block.decode(self.names):
            parts.append(
                [self._checked(it, lists.get(it.name), block, row, rows) for it in self.config.arrow_schema]
            )
            row += rows
        columns = [pa.concat_arrays(it) if len(it) > 1 else it[0] for it in zip(*parts, strict=True)]
        return pa.RecordBatch.from_arrays(columns, schema=self.config.arrow_schema)

    def _checked(
        self, field: pa.Field, lists: pa.Array | None, block: Block, row: int, rows: int
    ) -> pa.Array:
        if lists is None or pa.types.is_null(lists.type):
            lists = pa.nulls(rows, field.type)
        present = validity(lists)
        if lists.type != field.type:
            found, wanted = KINDS[lists.type.value_type], KINDS[field.type.value_type]
            problem = f"the feature is {found}, but the schema says {wanted}. Mend the data or the schema."
            raise block.error(row + (0 if present is None else int(present.argmax())), field.name, problem)
        if field.name in self._fixed:
            (size, has_default), lengths = self._fixed[field.name], list_items(lists)[1]
            wrong = (lengths != size) & present if has_default and present is not None else lengths != size
            if wrong.any():
                problem = (
                    f"it has {lengths[wrong][0]} values, but the schema's shape calls for {size} in every "
                    "record. Mend the data, or take the shape out of the schema."
                )
                raise block.error(row + int(wrong.argmax()), field.name, problem)
        return lists


def _from_bytes(schema: bytes, inputs: Collection[str] | None) -> RawFeatures:
    return RawFeatures(schema_pb2.Schema.FromString(schema), inputs)
