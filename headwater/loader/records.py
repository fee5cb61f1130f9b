"""Rows of TFRecord files between reading and decoding. Mixing them moves their addresses, not their bytes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from headwater.dataset.manifest import Kind
from headwater.errors import RowError
from headwater.kernels.frames import OVERHEAD
from headwater.loader.cache import Cache
from headwater.loader.decode.arena import Numbers
from headwater.loader.decode.columns import Column, ColumnDecoder
from headwater.loader.decode.examples import Fault
from headwater.loader.decode.index import Payloads
from headwater.loader.decode.pool import Pool
from headwater.loader.decode.tfrecords import payloads_in
from headwater.loader.extents import Extent
from headwater.loader.streams import ExtentStream


class Chunk(NamedTuple):
    """Some decoded rows."""

    rows: int
    columns: dict[str, Column]
    bare: Numbers  # The rows whose record has no bytes.


class _Owner(NamedTuple):
    """Keeps records' memory alive, and says where they came from."""

    payloads: Payloads
    uri: str
    first_row: int

    def addresses(self) -> Numbers:
        return self.payloads.starts + self.payloads.data.ctypes.data


@dataclass(frozen=True)
class Records:
    addresses: Numbers
    sizes: Numbers
    owners: Sequence[_Owner]

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, places: Numbers | slice) -> "Records":
        return Records(self.addresses[places], self.sizes[places], self.owners)

    take = __getitem__

    @property
    def nbytes(self) -> int:
        return int(self.sizes.sum()) + OVERHEAD * len(self)


class RecordFormat:
    def __init__(self, kinds: Mapping[str, Kind | None], cache: Cache, pool: Pool) -> None:
        self._decoder, self._cache, self._pool = ColumnDecoder(kinds, pool), cache, pool

    def blocks(self, extent: Extent) -> Iterator[Records]:
        stream, uri = ExtentStream(extent, self._cache, self._pool), extent.file.uri
        try:
            for passed, payloads in payloads_in(stream, uri, extent.first_row):
                owner = _Owner(payloads, uri, passed)
                yield Records(owner.addresses(), payloads.stops - payloads.starts, [owner])
        except RowError as error:
            raise error.located("record", 0) from None

    def join(self, parts: Sequence[Records]) -> Records:
        if len(parts) == 1:
            return parts[0]
        addresses = np.concatenate([np.zeros(0, np.int64), *(it.addresses for it in parts)])
        sizes = np.concatenate([np.zeros(0, np.int64), *(it.sizes for it in parts)])
        return Records(addresses, sizes, [owner for it in parts for owner in it.owners])

    def decode(self, records: Records) -> Chunk:
        columns = self._decoder.decode(records.addresses, records.sizes)
        if not isinstance(columns, Fault):
            return Chunk(len(records), columns, np.flatnonzero(records.sizes == 0))
        uri, row = next(
            (owner.uri, owner.first_row + row)
            for owner in records.owners
            for row in np.flatnonzero(owner.addresses() == records.addresses[columns.row]).tolist()
        )
        raise RowError(uri, row, columns.feature, columns.problem).located("record", 0)
