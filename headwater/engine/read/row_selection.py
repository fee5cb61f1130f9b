"""A chunk's rows, less those that are set aside as bad or left out on purpose."""

import json
from collections.abc import Callable, Container
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from headwater.engine.encode.columns import BadValueError
from headwater.engine.encode.table import Surveyed, survey
from headwater.engine.read.chunks import Chunk
from headwater.errors import DataError, OneTooManyError, RowError
from headwater.kernels import evidence as ev
from headwater.kernels.buffers import Mask, from_numpy
from headwater.options.config import IngestConfig
from headwater.sources.reshape import LEFT_OUT

T = TypeVar("T")

_WORTH_REMOVING = 0.7  # While a larger share of the rows is kept, the others are carried along.
_MOST_BYTES_SHOWN = 256


def _as_text(value: object) -> str:
    """An image would take several times its size as text, and tell nobody anything."""
    if isinstance(value, bytes) and len(value) > _MOST_BYTES_SHOWN:
        return f"<{len(value):,} bytes>"
    return str(value)


class RowSelection:
    def __init__(self, chunk: Chunk, config: IngestConfig) -> None:
        self._chunk, self._config, self._table = chunk, config, chunk.table()
        self.count = len(self._table)
        self.places = np.arange(len(self._table))  # Of the surveyed rows, within the chunk.
        self.kept = self.places  # Those of the surveyed rows that are still wanted.
        self.left_out: dict[str, int] = {}  # Counts, by their reason.
        self.set_aside: list[tuple[RowError, str]] = []
        self._files = chunk.origins[0].uri, chunk.origins[-1].uri
        try:
            self.surveyed = survey(self._table, config, self._files)
        except DataError as error:
            raise DataError(f"{chunk.origins[0].uri}: {error}") from error

    def error(self, row: int, column: str | None, problem: str) -> RowError:
        return self._chunk.error(int(self.places[row]), column, problem)

    def keep(self, wanted: Mask, reason: str) -> None:
        kept = self.kept[wanted[self.kept]]
        self.kept, self.left_out[reason] = kept, len(self.kept) - len(kept)
        if len(kept) < _WORTH_REMOVING * len(self._table):
            self._take(kept)

    def without_bad_rows(
        self, step: Callable[[Surveyed], T], judged: Container[str] | None = None
    ) -> T | None:
        """Runs `step` until no bad value stops it. None if one does in a column that is not `judged` yet."""
        while True:
            try:
                return step(self.surveyed)
            except BadValueError as bad:
                if len(self.kept) < len(self._table):  # The value may be in a row that is not wanted.
                    self._take(self.kept)
                elif judged is not None and bad.column not in judged:
                    return None
                else:
                    self._remove(bad)

    def _remove(self, bad: BadValueError) -> None:
        kept = np.ones(len(self._table), np.bool_)
        is_hidden = (
            bad.column in self.surveyed.evidence and self.surveyed.evidence[bad.column].evidence & ev.HIDDEN
        )
        shown = self._table.select(
            [at for at, it in enumerate(self._table.schema) if LEFT_OUT not in (it.metadata or {})]
        )
        for row, problem in bad.problems(self._config.rejects + 1, quotes_values=not is_hidden).items():
            error = self.error(row, bad.column, problem)
            if len(self.set_aside) >= self._config.rejects:
                raise OneTooManyError(*error.args) from None
            cells = shown.slice(row, 1).to_pylist()[0] if shown.num_columns else {}
            self.set_aside.append((error, json.dumps(cells, default=_as_text)))
            kept[row] = False
        self._take(np.flatnonzero(kept))

    def _take(self, rows: NDArray[np.int64]) -> None:
        wanted = np.zeros(len(self._table), np.bool_)
        wanted[rows] = True
        self._table, self.places = self._table.filter(from_numpy(wanted)), self.places[rows]
        self.surveyed, self.kept = survey(self._table, self._config, self._files), np.arange(len(rows))
