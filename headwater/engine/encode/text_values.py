"""Values that are spelled in text, and may turn out to be numbers, booleans or times."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headwater.dataset.manifest import TimeType
from headwater.engine.encode.cells import Numbers, parse_numbers
from headwater.engine.encode.leaves import Leaf
from headwater.engine.encode.values import Converted, Values, as_days
from headwater.kernels import evidence as ev
from headwater.kernels.buffers import Strings, bits, from_numpy, view
from headwater.options.config import IngestConfig
from headwater.sources.base import JSON_BOOLEAN_CELLS, JSON_CELLS, PARTITION_CELLS

_WORDS_FOR = {1: ["true", "t", "yes", "y"], 0: ["false", "f", "no", "n"]}


class _Text(Values):
    """Strings and blobs. They are read as numbers only if their column is declared to hold numbers."""

    is_text = True
    _is_empty_a_value = True

    def __init__(self, leaf: Leaf, config: IngestConfig) -> None:
        super().__init__(leaf)
        self._config = config
        self.evidence |= ev.TEXT
        if leaf.depth and not leaf.decimal_marks and leaf.name in config.types:
            self.evidence |= self._numbers.evidence & (ev.MARKER | ev.NAN)  # Then NAME.valid is needed.

    @cached_property
    def _strings(self) -> Strings:
        strings = Strings.of(self.array)
        if self.valid is not None and np.diff(strings.offsets)[~self.valid].any():  # A null may cover bytes.
            strings = Strings.of(self.array.cast(pa.large_binary()).fill_null(b""))
        return strings

    @cached_property
    def _numbers(self) -> Numbers:
        return self._parse(stop_at_text=False)

    def _parse(self, stop_at_text: bool) -> Numbers:
        marks, markers = self.leaf.decimal_marks or ".", tuple(self._config.null_markers)
        numbers = parse_numbers(self._strings, marks, self._config.thousands, markers, stop_at_text)
        if self._is_empty_a_value:
            empty = np.diff(self._strings.offsets) == 0
            empty &= True if self.valid is None else self.valid
            numbers.each[empty] = ev.MARKER
            return numbers._replace(evidence=numbers.evidence | ev.MARKER * bool(empty.any()))
        return numbers

    def places_of(self, cells: int) -> NDArray[np.intp]:
        return np.flatnonzero(self._numbers.each & cells)

    def take_as_thousands(self, cells: int) -> None:
        (_, each, integers, floats), rows = self._numbers, self.places_of(cells)
        integers[rows] = floats[rows] = np.rint(1000 * floats[rows])
        each[rows] &= ~np.uint32(cells | ev.FRACTION_IF_DECIMAL)
        each[rows] |= ev.INTEGER

    def _converted(self, values: NDArray[Any], missing: int, wrong: int) -> Converted:
        together, each = self._numbers.evidence, self._numbers.each
        valid = (each != 0) & (each & missing == 0) if together & missing else each != 0
        self.null_markers = int(np.count_nonzero(each == ev.MARKER)) if together & ev.MARKER else 0
        return Converted(values, valid, each & wrong != 0 if together & wrong else None)

    def integers(self, strict: bool) -> Converted:
        wrong = ev.FRACTION | ev.FRACTION_IF_DECIMAL | (ev.NEEDS_TEXT if strict else ev.NO_NUMBER)
        return self._converted(self._numbers.integers, ev.MARKER | ev.NAN, wrong)

    def floats(self, strict: bool) -> Converted:
        return self._converted(self._numbers.floats, ev.MARKER, ev.NEEDS_TEXT if strict else ev.NO_NUMBER)

    def booleans(self) -> Converted:
        import pyarrow.compute as pc

        values, valid, misfits = super().booleans()
        assert misfits is not None
        words = pc.ascii_lower(pc.ascii_trim_whitespace(self._strings.to_arrow(pa.large_string())))
        for value, spellings in _WORDS_FOR.items():
            is_spelled = bits(pc.is_in(words, pa.array(spellings, words.type)), 1)
            values, misfits = np.where(is_spelled, value, values), misfits & ~is_spelled
        return Converted(values, valid, misfits)

    def text(self) -> Converted:
        return Converted(self._strings, self.valid)

    def moments(self, config: IngestConfig) -> Converted | None:
        return None if config.types.get(self.leaf.name) == "time" else self.times("timestamp", False)

    def times(self, time_type: TimeType, to_the_end: bool) -> Converted:
        from headwater.engine.encode.times import parse_times

        cells, config = self._strings.to_arrow(pa.large_string()), self._config
        clock_only, tolerated = (
            time_type in ("time", "duration"),
            len(cells) if to_the_end else config.rejects,
        )
        times = parse_times(cells, tuple(config.null_markers), config.time_format, clock_only, tolerated)
        self.null_markers = int(
            np.count_nonzero(np.diff(self._strings.offsets)) - np.count_nonzero(times.valid)
        )
        return as_days(Converted(*times)) if time_type == "date" else Converted(*times)


class _Cells(_Text):
    """Text from a format without types. An empty cell is a missing value, unless the format has null too."""

    def __init__(self, leaf: Leaf, config: IngestConfig) -> None:
        super().__init__(leaf, config)
        self._is_empty_a_value = leaf.decimal_marks in (JSON_CELLS, JSON_BOOLEAN_CELLS)
        numbers = self._parse(stop_at_text=leaf.name not in config.types)
        self.evidence = numbers.evidence | ev.VALUE * bool(numbers.evidence & ~ev.MARKER)
        if not numbers.evidence & ev.TEXT or leaf.name in config.types:
            self._numbers = numbers

    def text(self) -> Converted:
        offsets = self._strings.offsets
        return (
            super().text()
            if self._is_empty_a_value
            else Converted(self._strings, offsets[1:] != offsets[:-1])
        )


class _PartitionCells(_Cells):
    """The values of key=value folders, where 09 is a month or an hour and not a code."""

    def _parse(self, stop_at_text: bool) -> Numbers:
        numbers = super()._parse(stop_at_text=False)
        numbers.each[np.diff(self._strings.offsets) == 2] &= ~np.uint32(ev.PADDED)
        return numbers._replace(evidence=int(np.bitwise_or.reduce(numbers.each)) & numbers.evidence)


class _NumbersAndBooleans(_Cells):
    """JSON's true and false beside numbers: 1 and 0, unless the column turns out to be text."""

    def __init__(self, leaf: Leaf, config: IngestConfig) -> None:
        import pyarrow.compute as pc

        digits = pc.replace_substring(pc.replace_substring(leaf.array, "true", "1"), "false", "0")
        super().__init__(replace(leaf, array=digits), config)
        self._spelled = leaf.array

    def text(self) -> Converted:
        return Converted(Strings.of(self._spelled), self.valid)


class _Decimals(_Text):
    is_text = False

    def __init__(self, leaf: Leaf, config: IngestConfig) -> None:
        from headwater.kernels.decimals import write_decimals

        super().__init__(leaf, config.model_copy(update={"null_markers": [], "thousands": None, "types": {}}))
        kind, words = self.array.type, self.array.type.byte_width // 4
        offsets = np.empty(len(self.array) + 1, np.int64)
        text = np.empty(len(self.array) * (10 * words + abs(kind.scale) + 3), np.uint8)
        data = view(self.array, np.uint8, per_value=4 * words)
        write_decimals(data, kind.scale, np.empty(words, np.int64), offsets, text)
        spelled = Strings(text, offsets).to_arrow()
        self.array = (
            spelled.take(from_numpy(np.arange(len(spelled)), self.valid))
            if leaf.array.null_count
            else spelled
        )
        self.evidence = self.evidence & ev.VALUE | ev.FLOAT | self._numbers.evidence & ~ev.INTEGER
        self.evidence |= ev.PLAIN_NUMBER * bool(self.evidence & ev.VALUE)


def text_values(leaf: Leaf, config: IngestConfig) -> Values | None:
    """None unless the leaf holds text, or decimals, which are read by way of their digits."""
    kind = leaf.array.type
    if leaf.decimal_marks == JSON_BOOLEAN_CELLS:
        return _NumbersAndBooleans(leaf, config)
    if leaf.decimal_marks == PARTITION_CELLS:
        return _PartitionCells(leaf, config)
    if leaf.decimal_marks:
        return _Cells(leaf, config)
    if pa.types.is_decimal(kind):
        return _Decimals(leaf, config)
    return _Text(leaf, config) if "string" in str(kind) or "binary" in str(kind) else None
