"""Feature columns: values in their final kind, as the records will hold them."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headwater.dataset.manifest import Kind, ValueType
from headwater.engine.encode.schema import AFRESH, TIME_TYPES, Fixed, kind_of
from headwater.engine.encode.values import UNREADABLE_TIME, Converted, Values
from headwater.kernels import floats
from headwater.kernels.buffers import Mask

# Of the values in decoded Examples.
KINDS: dict[pa.DataType, Kind] = {pa.int64(): "int64", pa.float32(): "float", pa.large_binary(): "bytes"}
_WORDS = {"int64": "an integer", "float": "a number", "bool": "true or false"}
_NO_TIME_OF_DAY = " If it has a time of day, declare the column as timestamp."


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind | Literal["messages"] | None  # None if no row has a value.
    values: Any = None  # An int64 or float32 array, or Strings.
    row_splits: NDArray[np.int64] | None = None  # None where each row has one value.
    present: Mask | None = None  # None where no row is missing.
    rounded: int = 0
    worst_error: float = 0.0
    null_markers: int = 0
    valid_items: Mask | None = None  # Of its lists, where some are missing.
    omits_missing: bool = False  # A missing row then has no entry in its record.
    is_empty_lists: bool = False


class BadValueError(Exception):
    def __init__(self, values: Values, bad: Mask, problem: str) -> None:
        self.column, self._values, self._bad, self._problem = values.leaf.name, values, bad, problem

    def problems(self, most: int, quotes_values: bool) -> dict[int, str]:
        """What is wrong with each of the first bad rows."""
        text, problems = self._values.text().values, {}
        for index in np.flatnonzero(self._bad)[:most].tolist():
            value = repr(text[index][:60].decode(errors="replace")) if quotes_values else "the value"
            problems[self._values.leaf.row_of(index)] = f"{value} {self._problem}"
        return problems


def absent_column(name: str, kind: Kind | None, rows: int) -> Column:
    return Column(name, kind, present=np.zeros(rows, np.bool_))


def to_column(name: str, values: Values, value_type: ValueType, fixed: Fixed | None) -> Column:
    converted = values.convert(value_type, strict=fixed is None or fixed.origin != "declared")
    if converted.misfits is not None and converted.misfits.any():
        raise BadValueError(values, converted.misfits, _misfit(values, value_type, fixed))
    data, rounded, worst = converted.values, 0, 0.0
    if value_type == "float":
        data, rounded, worst = _to_float32(values, converted)
    elif value_type != "bytes" and values.truncated:
        rounded, worst = values.truncated, 0.999
    markers = 0 if value_type == "bytes" else values.null_markers
    return _column(name, values, value_type, converted._replace(values=data), rounded, worst, markers)


def fitting_rows(name: str, values: Values, value_type: ValueType, rows: int) -> tuple[Column, Mask]:
    """The column in a type that only some rows may fit, and which do."""
    converted, fits = values.convert(value_type, strict=False, to_the_end=True), np.ones(rows, np.bool_)
    if converted.misfits is not None:
        places, splits = np.flatnonzero(converted.misfits), values.leaf.row_splits
        fits[places if splits is None else np.searchsorted(splits, places, "right") - 1] = False
    if value_type == "float":
        with np.errstate(over="ignore"):
            converted = converted._replace(values=converted.values.astype(np.float32))
    return _column(name, values, value_type, converted, 0, 0.0, 0), fits


def _column(
    name: str,
    values: Values,
    value_type: ValueType,
    converted: Converted,
    rounded: int,
    worst: float,
    markers: int,
) -> Column:
    leaf = values.leaf
    present, items = (converted.valid, None) if leaf.row_splits is None else (leaf.present, converted.valid)
    return Column(
        name, kind_of(value_type), converted.values, leaf.row_splits, present, rounded, worst, markers, items
    )


def _misfit(values: Values, value_type: ValueType, fixed: Fixed | None) -> str:
    is_inherited = fixed is not None and fixed.origin == "inherited"
    if value_type in TIME_TYPES and values.is_text and not is_inherited:
        return UNREADABLE_TIME + _NO_TIME_OF_DAY * (value_type == "date")
    if fixed is None:
        return "is out of the range of int64. Declare the column as text in types."
    wanted = _WORDS.get(value_type, f"a {value_type}")
    if is_inherited:
        return f"is not {wanted}, as the column's values were in the span before. {AFRESH}"
    return f"is not {wanted}, as was declared. Mend it, add it to null_markers, or declare another type."


def _to_float32(values: Values, converted: Converted) -> tuple[NDArray[np.float32], int, float]:
    """The rounded values, how many of them changed their whole part, and by how much at worst."""
    wide = converted.values
    if wide.dtype == np.float32:
        return wide, 0, 0.0
    if not floats.narrow(wide.astype(np.float64, copy=False), narrow := np.empty(len(wide), np.float32)):
        return narrow, 0, 0.0
    with np.errstate(invalid="ignore"):
        changed = np.abs(np.trunc(narrow) - np.trunc(wide)) > 0
    if (overflowed := changed & np.isinf(narrow)).any():
        raise BadValueError(
            values, overflowed, "is too large for float32. Declare the column as text in types."
        )
    return narrow, int(changed.sum()), float(np.abs(narrow[changed] - wide[changed]).max())
