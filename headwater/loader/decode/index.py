"""Where the features of some serialized records lie."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headwater._util.limits import MAX_COLUMNS
from headwater.errors import DataError
from headwater.kernels import parse

_USUAL_ENTRY_BYTES, _MOST_FIRST_ENTRIES, _MOST_HINTS = 16, 1 << 20, 1 << 14


class Payloads(NamedTuple):
    """Record i is data[starts[i]:stops[i]]."""

    data: NDArray[np.uint8]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]

    def part(self, start: int, stop: int) -> "Payloads":
        return Payloads(self.data, self.starts[start:stop], self.stops[start:stop])


class Index(NamedTuple):
    """The tables that `kernels.parse` describes."""

    data: NDArray[np.uint8]
    records: NDArray[np.int64]
    entries: NDArray[np.int64]
    names: NDArray[np.int64]
    size_bound: int


class TooManyFeaturesError(DataError):
    def __init__(self, row: int) -> None:
        super().__init__(f"there are more feature names than the limit of {MAX_COLUMNS:,}.")
        self.row = row


def index_of(payloads: Payloads, sequence: bool) -> Index:
    data, starts, stops = payloads
    records = np.empty((len(starts), parse.RECORD_FIELDS), np.int64)
    records[:, parse.RECORD_START], records[:, parse.RECORD_STOP] = starts, stops
    room = min(int((stops - starts).sum()) // _USUAL_ENTRY_BYTES + 1, _MOST_FIRST_ENTRIES)
    while True:
        entries = np.empty((room, parse.ENTRY_FIELDS), np.int64)
        names = np.empty((min(room, MAX_COLUMNS), parse.NAME_FIELDS), np.int64)
        slots = np.zeros(2 << len(names).bit_length(), np.int64)
        tables = records, entries, names, slots, np.zeros(min(len(slots), _MOST_HINTS), np.int64)
        outcome, count, size_bound = parse.index_records(data, sequence, *tables)
        if outcome == parse.SOUND:
            return Index(data, records, entries, names[:count], size_bound)
        if outcome == parse.TOO_MANY_NAMES:
            raise TooManyFeaturesError(count)
        room *= 4
