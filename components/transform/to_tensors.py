"""From a record batch to the graph's inputs."""

from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tfx_bsl.public import tfxio
from tfx_bsl.tfxio.tensor_representation_util import GetSourceValueColumnFromTensorRepresentation

from headwater._util.arrays import edges_of
from headwater.kernels.buffers import Strings, from_numpy, list_items

_TEXT, _STAND_IN = pa.large_list(pa.large_binary()), pa.large_list(pa.int64())


class TensorMaker:
    """tfx-bsl's adapter gives each input its shape. It would make a Python object of every string, so it
    gets zeros in their place, and TensorFlow cuts the strings out of Arrow's buffer."""

    def __init__(self, config: tfxio.TensorAdapterConfig) -> None:
        schema, layouts = config.arrow_schema, config.tensor_representations
        self.type_specs = tfxio.TensorAdapter(config).TypeSpecs()
        sources = {
            name: GetSourceValueColumnFromTensorRepresentation(it).initial_step()
            for name, it in layouts.items()
        }
        filled = {sources[name] for name, it in layouts.items() if it.dense_tensor.HasField("default_value")}
        self._texts = {
            name: it for name, it in sources.items() if schema.field(it).type == _TEXT and it not in filled
        }
        self._schema = pa.schema(
            it.with_type(_STAND_IN) if it.name in self._texts.values() else it for it in schema
        )
        self._adapter = tfxio.TensorAdapter(tfxio.TensorAdapterConfig(self._schema, layouts))

    def __call__(self, batch: pa.RecordBatch) -> dict[str, Any]:
        columns, strings = dict(zip(batch.schema.names, batch.columns, strict=True)), {}
        for name in set(self._texts.values()):
            items, lengths = list_items(columns[name])
            strings[name], zeros = (
                _string_tensor(Strings.of(items)),
                from_numpy(np.zeros(len(items), np.int64)),
            )
            columns[name] = pa.LargeListArray.from_arrays(edges_of(lengths), zeros)
        tensors = self._adapter.ToBatchTensors(
            pa.RecordBatch.from_arrays([*columns.values()], schema=self._schema)
        )
        return tensors | {name: _with_values(tensors[name], strings[it]) for name, it in self._texts.items()}


def _string_tensor(strings: Strings) -> Any:
    if not len(strings):
        return tf.zeros([0], tf.string)
    first, last = strings.offsets[[0, -1]]
    return tf.strings.substr(
        strings.data[first:last].tobytes(), strings.offsets[:-1] - first, np.diff(strings.offsets)
    )


def _with_values(tensor: Any, values: Any) -> Any:
    if isinstance(tensor, tf.SparseTensor):
        return tensor.with_values(values)
    if isinstance(tensor, tf.RaggedTensor):
        return tensor.with_flat_values(tf.reshape(values, tensor.flat_values.shape))
    return tf.reshape(values, tensor.shape)
