"""Times in text, for columns that are declared to hold them or that a split's range is about."""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from headwater.engine.encode.values import DAY
from headwater.kernels.buffers import Mask, bits, from_numpy, view
from headwater.options.ranges import to_microseconds

_CLOCK = r"\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_ISO = {
    pa.timestamp("us"): rf"^\d{{4}}-\d\d-\d\d([T ]{_CLOCK})?$",
    pa.timestamp("us", "UTC"): rf"^\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(Z|[+-]\d\d(:?\d\d)?)$",
}
# Spellings that can be read in only one way. 01/02/2024 cannot, so it needs time_format.
_DAYS = (
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%Y%m%d",
    "%Y-%m-%d",
)
_CLOCKS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%H:%M:%S UTC", "%H:%M:%S.%f UTC", "%I:%M:%S %p", "%I:%M %p")
_MOMENTS = [*_DAYS, *(f"{day} {clock}" for day in _DAYS for clock in _CLOCKS)]
_UNREADABLE = -(2**63)


class Times(NamedTuple):
    microseconds: NDArray[np.int64]
    valid: Mask
    unreadable: Mask


def parse_times(
    cells: pa.Array, markers: tuple[str, ...], time_format: str | None, clock_only: bool, tolerated: int
) -> Times:
    cells = pc.ascii_trim_whitespace(cells).fill_null("")
    valid = ~bits(pc.is_in(cells, pa.array(["", *markers], cells.type)), 1)
    values, waiting = np.zeros(len(cells), np.int64), valid.copy()
    for kind, shape in () if clock_only else _ISO.items():
        rows = np.flatnonzero(waiting & bits(pc.match_substring_regex(cells, shape), 1))
        if not time_format or not time_format.startswith("%Y-%d"):
            with suppress(pa.ArrowInvalid):  # An impossible date; the loop below finds it.
                values[rows], waiting[rows] = view(cells.take(from_numpy(rows)).cast(kind), np.int64), False
    rows = np.flatnonzero(waiting)
    distinct = cells.take(from_numpy(rows)).dictionary_encode()
    formats = [time_format] if time_format and not clock_only else list(_CLOCKS if clock_only else _MOMENTS)
    parsed: list[int] = []
    failures = 0
    for text in distinct.dictionary.to_pylist():
        value = _parse_one(text, formats)
        parsed.append(_UNREADABLE if value is None else value % DAY if clock_only else value)
        failures += value is None
        if failures > tolerated:
            break  # The run will stop, so the rest need no work.
    values[rows] = np.array([*parsed, _UNREADABLE], np.int64).take(
        view(distinct.indices, np.int32), mode="clip"
    )
    return Times(values, valid, values == _UNREADABLE)


def _parse_one(text: str, formats: list[str]) -> int | None:
    """Moves the format that fits to the front, since the next cell most likely has the same."""
    for index, spelling in enumerate(formats):
        with suppress(ValueError):
            moment = datetime.strptime(text, spelling)
            formats.insert(0, formats.pop(index))
            return to_microseconds(moment)
    with suppress(ValueError):
        return (
            to_microseconds(datetime.fromisoformat(text.replace("Z", "+00:00"))) if "-" in text[:5] else None
        )
    return None
