"""Restates a column of tensors as their values in C order, and their shapes."""

import json
import re
from typing import Any

import numpy as np
import pyarrow as pa

from headwater._util.arrays import Numbers, bitmap, edges_of
from headwater.errors import DataError
from headwater.kernels.buffers import Mask, from_numpy, list_items, validity

EXTENSION_NAME, EXTENSION_DETAIL = b"ARROW:extension:name", b"ARROW:extension:metadata"
FIXED_TENSOR, VARIABLE_TENSOR = "arrow.fixed_shape_tensor", "arrow.variable_shape_tensor"
_HUGGING_FACE = re.compile(r"datasets\.features\.features\.Array\dDExtensionType")


def as_values_and_shapes(array: pa.Array, field: pa.Field) -> tuple[pa.Array, pa.Array] | None:
    """Two lists for each tensor. None unless the field holds tensors."""
    kind, metadata = array.type, field.metadata or {}
    # Arrow leaves an extension that it does not know in the field's metadata.
    is_known = isinstance(kind, pa.BaseExtensionType)
    name = kind.extension_name if is_known else metadata.get(EXTENSION_NAME, b"").decode(errors="replace")
    if name not in (FIXED_TENSOR, VARIABLE_TENSOR) and not _HUGGING_FACE.fullmatch(name):
        return None
    try:
        detail = _detail_of(kind) if is_known else json.loads(metadata.get(EXTENSION_DETAIL) or "{}")
        return _restated(array.storage if is_known else array, name, detail)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DataError(f"the tensors in {field.name!r} do not fit their type, {name}: {error}") from None


def _detail_of(kind: pa.DataType) -> Any:
    if isinstance(kind, pa.ExtensionType):
        return json.loads(kind.__arrow_ext_serialize__() or "{}")
    # Some of Arrow's own extensions show their parameters to Python only in their description.
    return {key: json.loads(it) for key, it in re.findall(r" (shape|permutation)=(\[[\d, ]*\])", str(kind))}


def _restated(array: pa.Array, name: str, detail: Any) -> tuple[pa.Array, pa.Array]:
    valid = validity(array)
    present = array if valid is None else array.filter(from_numpy(valid))
    if name == VARIABLE_TENSOR:
        values, sizes = list_items(present.field("data"))
        stated = list_items(present.field("shape"))[0].to_numpy().astype(np.int64)
        shapes = stated.reshape(len(present), present.type["shape"].type.list_size)
    else:
        values, sizes = list_items(present)
        shape = detail["shape"] if name == FIXED_TENSOR else detail[0]
        shapes = np.tile(np.array([it or 0 for it in shape], np.int64), (len(present), 1))
    if name not in (FIXED_TENSOR, VARIABLE_TENSOR):  # Nested lists, of which the outermost may vary.
        shapes[:, 0] = sizes
        for length in shape[1:]:
            values, lengths = list_items(values)
            if (lengths != length).any():
                raise ValueError(f"an axis is not of length {length}.")
            sizes = sizes * length
    elif (sizes != shapes.prod(axis=1)).any() or (shapes < 0).any():
        raise ValueError("the number of values is not what the shape calls for.")
    elif (order := detail.get("permutation")) and order != list(range(shapes.shape[1])):
        values, shapes = values.take(from_numpy(_transposed(shapes, order))), shapes[:, order]
    ranks = np.full(len(shapes), shapes.shape[1])
    return _lists(values, sizes, valid), _lists(from_numpy(shapes.reshape(-1)), ranks, valid)


def _transposed(shapes: Numbers, order: list[int]) -> Numbers:
    """Where each value is stored, if axis i of a tensor is axis `order[i]` of its stored shape."""
    if sorted(order) != list(range(shapes.shape[1])):
        raise ValueError(f"{order} is no order of its axes.")
    sizes = shapes.prod(axis=1)
    places = np.repeat(np.cumsum(sizes) - sizes, sizes)
    rest = np.arange(len(places)) - places
    for axis in reversed(order):
        rest, index = np.divmod(rest, np.repeat(shapes[:, axis], sizes))
        places += index * np.repeat(shapes[:, axis + 1 :].prod(axis=1), sizes)
    return places


def _lists(values: pa.Array, sizes: Numbers, valid: Mask | None) -> pa.Array:
    offsets = edges_of(sizes)
    if valid is not None:
        offsets = offsets[edges_of(valid)]
    buffers = [bitmap(valid), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.large_list(values.type), len(offsets) - 1, buffers, children=[values])
