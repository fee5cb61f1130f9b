"""Feeds tf.data. Python hands over a chunk at a time, and TensorFlow cuts it into batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from headwater._util import extras
from headwater.dataset import Dataset
from headwater.errors import require_columns
from headwater.kernels.buffers import Strings
from headwater.loader.arrays import require_length
from headwater.loader.cache import Cache
from headwater.loader.collection import Collection
from headwater.loader.forms import chosen
from headwater.loader.options import LoaderOptions
from headwater.loader.position import Position, Stage
from headwater.loader.records import Chunk
from headwater.loader.specs import feature_spec

Shapes = Mapping[str, Sequence[int] | None]  # Of one row of each stored feature; None where it is ragged.

_BATCHES_AHEAD = 8


def _arrays(shapes: Shapes, chunk: Chunk, size: int) -> list[Any]:
    """The count and size of the batches, and then the flat arrays of each feature."""
    arrays: list[Any] = [np.array([chunk.rows // size, size])]
    for name, shape in shapes.items():
        column = chunk.columns[name]
        if isinstance(values := column.values, Strings):  # As one string, which TensorFlow cuts.
            first, last = values.offsets[[0, -1]]
            text = np.array(values.data[first:last].tobytes(), object)
            arrays += [text, values.offsets[:-1] - first, np.diff(values.offsets)]
        else:
            arrays.append(values)
        if shape is None:
            arrays.append(column.row_splits)
        else:
            require_length(name, column, int(np.prod(shape)), may_lack=False)
    return arrays


def _types(tf: Any, shapes: Shapes, dtypes: Mapping[str, Any]) -> Iterator[Any]:
    yield tf.int64
    for name, shape in shapes.items():
        yield dtypes[name]
        yield from [tf.int64] * (2 * (dtypes[name] == tf.string) + (shape is None))


def _stacked(tf: Any, spec: Mapping[str, Any], shapes: Shapes, arrays: Sequence[Any]) -> dict[str, Any]:
    """A tensor for each feature, whose first axis counts the batches."""
    stream, values, splits = iter(arrays), {}, {}
    batches, size = tf.unstack(next(stream), 2)
    for name, shape in shapes.items():
        if (flat := next(stream)).dtype == tf.string:
            flat = tf.strings.substr(flat, next(stream), next(stream))
        if shape is None:
            values[name], splits[name] = tf.ensure_shape(flat, [None]), tf.ensure_shape(next(stream), [None])
        else:
            values[name] = tf.reshape(flat, [batches, size, *shape])
    edges = tf.range(batches + 1) * size

    def tensor(name: str) -> Any:
        if name not in splits:
            return values[name]
        levels = [it.key for it in spec[name].partitions]
        inner = tf.RaggedTensor.from_nested_row_lengths(
            values[name], [values[it] for it in levels], validate=False
        )
        return tf.RaggedTensor.from_nested_row_splits(
            inner, [edges, splits[[*levels, name][0]]], validate=False
        )

    return {name: tensor(name) for name in spec}


def _with_label(batch: dict[str, Any], label: str | Sequence[str] | None) -> Any:
    if label is None:
        return batch
    labels = batch.pop(label) if isinstance(label, str) else {name: batch.pop(name) for name in label}
    return batch, labels


def tf_dataset(
    dataset: Dataset, splits: Sequence[str], options: LoaderOptions, label: str | Sequence[str] | None
) -> Any:
    collection = Collection.of(dataset, splits, Cache(options.cache_dir, options.cache_size), options.shuffle)
    tf, spec = extras.require("tensorflow", "tfx"), feature_spec(dataset)
    labels = [label] if isinstance(label, str) else list(label or ())
    require_columns("label", labels, spec)
    require_columns("columns", options.columns or (), spec)
    wanted = chosen(dataset.manifest.features, options.columns and [*options.columns, *labels])
    spec = {it.name: spec[it.name] for it in wanted if it.name in spec}
    levels = [level.key for it in spec.values() for level in getattr(it, "partitions", ())]
    shapes = {name: getattr(it, "shape", None) for name, it in spec.items()} | dict.fromkeys(levels)
    dtypes = {name: it.dtype for name, it in spec.items()} | dict.fromkeys(levels, tf.int64)
    stage = Stage(1, options.batch_size, drop_last=False)
    ranges, share = Position.start(0, collection.rows, stage).remaining(0)
    seed, epochs = options.seed if options.shuffle else None, count()

    handed: dict[int, list[Any]] = {}

    # TensorFlow copies what a generator gives, but takes the aligned arrays of a numpy_function as they are.
    def tickets() -> Iterator[int]:
        for arrays in collection.read(
            list(shapes), ranges, share, partial(_arrays, shapes), seed, next(epochs)
        ):
            handed[id(arrays)] = arrays
            yield id(arrays)

    def redeem(ticket: Any) -> Any:
        arrays = tf.numpy_function(lambda it: handed.pop(int(it)), [ticket], list(_types(tf, shapes, dtypes)))
        return _with_label(_stacked(tf, spec, shapes, arrays), label)

    # AutoGraph has no control flow to convert here, and warns where it cannot find the source.
    plain: Callable[[Any], Any] = tf.autograph.experimental.do_not_convert
    chunks = tf.data.Dataset.from_generator(tickets, output_signature=tf.TensorSpec([], tf.int64))
    stacks = chunks.map(plain(redeem))
    if any(it is None for it in shapes.values()):
        batches = stacks.unbatch()
    else:  # This copies nothing, but with a ragged tensor TensorFlow logs a false error about its type.
        slices = tf.data.Dataset.from_tensor_slices
        batches = stacks.flat_map(plain(lambda *it: slices(it[0] if label is None else it)))
    return batches.apply(tf.data.experimental.assert_cardinality(share.steps)).prefetch(_BATCHES_AHEAD)
