"""A leaf's values: what they show about their type, and their form in each kind of feature.

There is one class for each family of Arrow types. Those for text are in text_values.py.
"""

import re
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headwater.dataset.manifest import TimeType, ValueType
from headwater.engine.encode.leaves import Leaf
from headwater.engine.encode.schema import TIME_TYPES
from headwater.kernels import evidence as ev
from headwater.kernels.buffers import Mask, Strings, bits, from_numpy, validity, view
from headwater.options.config import IngestConfig

UNREADABLE_TIME = (
    "cannot be read as the column's type of time, or could be read in two ways. "
    "Mend it, or give its spelling in time_format, such as '%d/%m/%Y'."
)
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_DAY_IN_MILLISECONDS = 86_400_000
DAY = 1000 * _DAY_IN_MILLISECONDS


class Converted(NamedTuple):
    values: Any  # A NumPy array, or Strings.
    valid: Mask | None
    misfits: Mask | None = None  # Values that the kind cannot hold.


class Values(ABC):
    evidence: int
    is_text = False
    truncated = 0  # Times that had more than microseconds.
    null_markers = 0  # Cells such as NA, once they have been read as missing.

    def __init__(self, leaf: Leaf) -> None:
        self.leaf, self.array, self.valid = leaf, leaf.array, validity(leaf.array)
        self.evidence = ev.VALUE * (self.array.null_count < len(self.array))

    def convert(self, value_type: ValueType, strict: bool, to_the_end: bool = False) -> Converted:
        """Without `to_the_end`, it may give up once there are enough misfits to stop the run."""
        if value_type == "bytes":
            return self.text()
        if value_type == "bool":
            return self.booleans()
        if value_type == "float":
            return self.floats(strict)
        return self.integers(strict) if value_type == "int64" else self.times(value_type, to_the_end)

    def take_as_thousands(self, cells: int) -> None:  # noqa: B027
        """Reads the one mark in the cells with this evidence as a mark for thousands."""

    def places_of(self, cells: int) -> NDArray[np.intp]:
        """Where the cells with this evidence are."""
        return np.zeros(0, np.intp)

    def times(self, time_type: TimeType, to_the_end: bool) -> Converted:
        return self.integers(strict=False)

    def booleans(self) -> Converted:
        values, valid, misfits = self.integers(strict=False)
        others = (values < 0) | (values > 1)
        return Converted(values, valid, others if misfits is None else misfits | others)

    @abstractmethod
    def integers(self, strict: bool) -> Converted:
        """With `strict`, 007 is a misfit and not 7."""

    @abstractmethod
    def floats(self, strict: bool) -> Converted:
        """In the source's own precision."""

    def text(self) -> Converted:
        return Converted(Strings.of(self.array.cast(pa.large_string())), self.valid)

    def exact_numbers(self) -> Converted | None:
        """As integers if all are, and otherwise as floats."""
        whole = self.integers(strict=False)
        return whole if whole.misfits is None or not whole.misfits.any() else self.floats(strict=False)

    def moments(self, config: IngestConfig) -> Converted | None:
        """As microseconds since 1970, if they can be points in time."""
        return None

    def _zeroed(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.valid is None else np.where(self.valid, values, values.dtype.type(0))


class _Nulls(Values):
    def integers(self, strict: bool) -> Converted:
        return Converted(np.zeros(len(self.array), np.int64), self.valid)

    floats = integers

    def text(self) -> Converted:
        return Converted(Strings(np.zeros(0, np.uint8), np.zeros(len(self.array) + 1, np.int64)), self.valid)


class _Integers(Values):
    def __init__(self, leaf: Leaf) -> None:
        super().__init__(leaf)
        kind = self.array.type
        signed = "u" if pa.types.is_unsigned_integer(kind) else "i"
        raw = (
            bits(self.array, 1)
            if pa.types.is_boolean(kind)
            else view(self.array, f"{signed}{kind.bit_width // 8}")
        )
        self._raw = self._zeroed(raw)
        self._misfits = self._values < 0 if kind == pa.uint64() else None
        self.evidence |= ev.INTEGER | ev.HUGE * bool(self._misfits is not None and self._misfits.any())
        self.evidence |= ev.PLAIN_NUMBER * bool(self.evidence & ev.VALUE)
        if leaf.is_validity:
            self.evidence &= ~(ev.VALUE * bool(self._raw.all()))
        elif not self.evidence & ev.HUGE and kind.bit_width >= 32:
            self.evidence |= ev.INEXACT * _float32_changes(self._values)

    @cached_property
    def _values(self) -> NDArray[np.int64]:
        return self._raw.astype(np.int64, copy=False)

    def integers(self, strict: bool) -> Converted:
        return Converted(self._values, self.valid, self._misfits)

    def floats(self, strict: bool) -> Converted:
        return Converted(self._raw.astype(np.float64), self.valid)


class _Times(Values):
    def __init__(self, leaf: Leaf) -> None:
        super().__init__(leaf)
        kind, self._misfits = self.array.type, None
        values = self._zeroed(view(self.array, f"i{kind.bit_width // 8}")).astype(np.int64, copy=False)
        if pa.types.is_date(kind):
            values = values // _DAY_IN_MILLISECONDS if pa.types.is_date64(kind) else values
        elif (unit := re.split(r"\W", str(kind))[1]) == "ns":  # Older Arrow gives times of day no `unit`.
            values, rest = np.divmod(values, 1000)
            self.truncated = int(np.count_nonzero(rest))
        elif (factor := _NANOSECONDS[unit] // 1000) > 1:
            limit = (2**63 - 1) // factor
            values, self._misfits = values * factor, (values > limit) | (values < -limit)
        self._values = values
        self._type = next(name for name in TIME_TYPES if str(kind).startswith(name))
        self.evidence |= TIME_TYPES[self._type]

    def times(self, time_type: TimeType, to_the_end: bool) -> Converted:
        if (self._type, time_type) == ("date", "timestamp"):
            return Converted(self._values * DAY, self.valid, np.abs(self._values) > (2**63 - 1) // DAY)
        whole = self.integers(strict=True)
        return as_days(whole) if (self._type, time_type) == ("timestamp", "date") else whole

    def integers(self, strict: bool) -> Converted:
        return Converted(self._values, self.valid, self._misfits)

    def floats(self, strict: bool) -> Converted:
        return Converted(self._values.astype(np.float64), self.valid, self._misfits)

    def moments(self, config: IngestConfig) -> Converted | None:
        return self.times("timestamp", False) if self._type in ("date", "timestamp") else None


def as_days(moments: Converted) -> Converted:
    days, rest = np.divmod(moments.values, DAY)
    return Converted(
        days, moments.valid, rest != 0 if moments.misfits is None else moments.misfits | (rest != 0)
    )


class _Floats(Values):
    def __init__(self, leaf: Leaf) -> None:
        super().__init__(leaf)
        values = self._zeroed(view(self.array, f"f{self.array.type.bit_width // 8}"))
        self._values = values.astype(np.float32) if values.dtype == np.float16 else values
        self.evidence |= ev.FLOAT | ev.PLAIN_NUMBER * bool(self.evidence & ev.VALUE)
        # Most columns show a fraction at once, which spares a pass over them.
        if _fractions(self._values[:64]).any() or _fractions(self._values).any():
            self.evidence |= ev.FRACTION
        else:
            self.evidence |= ev.NAN * bool(np.isnan(self._values).any())
            self.evidence |= ev.INEXACT * _float32_changes(np.nan_to_num(self._values))

    def integers(self, strict: bool) -> Converted:
        misfits, known = _fractions(self._values), ~np.isnan(self._values)
        whole = np.where(known & ~misfits, self._values, 0).astype(np.int64)
        return Converted(whole, known if self.valid is None else known & self.valid, misfits)

    def floats(self, strict: bool) -> Converted:
        return Converted(self._values, self.valid)

    def text(self) -> Converted:
        return Converted(Strings.of(from_numpy(self._values, self.valid).cast(pa.large_string())), self.valid)


def _fractions(values: NDArray[Any]) -> Mask:
    with np.errstate(invalid="ignore"):
        return np.asarray((np.floor(values) < values) | (values >= 2.0**63) | (values < -(2.0**63)))


def _float32_changes(whole: NDArray[Any]) -> bool:
    if not len(whole) or (whole.min() >= -(2**24) and whole.max() <= 2**24):
        return False
    with np.errstate(invalid="ignore"):
        return any(
            (part.astype(np.float32).astype(whole.dtype) != part).any() for part in (whole[:64], whole)
        )


def typed_values(leaf: Leaf) -> Values | None:
    """None unless the leaf's own type says that it holds numbers, times or nothing."""
    kind, types = leaf.array.type, pa.types
    if leaf.decimal_marks:
        return None
    if types.is_null(kind):
        return _Nulls(leaf)
    if types.is_integer(kind) or types.is_boolean(kind):
        return _Integers(leaf)
    if types.is_floating(kind):
        return _Floats(leaf)
    if types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind) or types.is_duration(kind):
        return _Times(leaf)
    return None
