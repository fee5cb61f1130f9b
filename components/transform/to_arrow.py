"""From the graph's outputs to Arrow columns, one for each feature that the transformed schema names."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numpy.typing import NDArray

from headwater._util.arrays import edges_of
from headwater.errors import UsageError
from headwater.kernels.buffers import Strings, from_numpy


def columns_of(name: str, spec: Any, tensor: Any) -> Iterator[tuple[str, pa.Array]]:
    """`spec` is the output's entry in the feature spec. A scalar gives a plain column, and the rest lists."""
    if isinstance(spec, tf.io.FixedLenFeature):
        edges = np.arange(len(tensor) + 1) * int(np.prod(spec.shape))
        yield name, _lists(edges, _flat(tensor)) if len(spec.shape) else _flat(tensor)
    elif isinstance(spec, tf.io.RaggedFeature):
        yield from _ragged(spec.value_key or name, spec, tensor)
    else:
        indices = np.asarray(tensor.indices)
        if (indices[1:, 0] < indices[:-1, 0]).any():
            raise UsageError(
                f"The output {name!r} is not in the order of its rows. Apply tf.sparse.reorder to it."
            )
        edges = edges_of(np.bincount(indices[:, 0], minlength=int(tensor.dense_shape[0])))
        is_list = isinstance(spec, tf.io.VarLenFeature)
        yield name if is_list else spec.value_key, _lists(edges, _flat(tensor.values))
        for axis, key in enumerate([] if is_list else tf.nest.flatten(spec.index_key), 1):
            yield key, _lists(edges, from_numpy(indices[:, axis]))


def _ragged(value_key: str, spec: Any, tensor: Any) -> Iterator[tuple[str, pa.Array]]:
    edges, inner = np.asarray(tensor.row_splits, np.int64), tensor.values
    partitions = iter(spec.partitions)
    while isinstance(inner, tf.RaggedTensor):
        splits, inner = np.asarray(inner.row_splits, np.int64), inner.values
        if isinstance(partition := next(partitions), tf.io.RaggedFeature.RowLengths):
            yield partition.key, _lists(edges, from_numpy(np.diff(splits)))
        edges = splits[edges]
    yield value_key, _lists(edges * int(np.prod(inner.shape[1:])), _flat(inner))


def _lists(edges: NDArray[np.int64], values: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(from_numpy(edges), values)


def _flat(tensor: Any) -> pa.Array:
    if tensor.dtype != tf.string:
        return from_numpy(np.asarray(tensor).reshape(-1))
    # Joined by TensorFlow, so that no string becomes a Python object.
    strings = tf.reshape(tensor, [-1])
    data = np.frombuffer(tf.strings.reduce_join(strings).numpy(), np.uint8)
    return Strings(data, edges_of(np.asarray(tf.strings.length(strings)))).to_arrow()
