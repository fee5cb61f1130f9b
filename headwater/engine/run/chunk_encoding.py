"""From a chunk's surveyed rows to the records that are wanted, each with its split."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headwater._util.arrays import Numbers
from headwater._util.limits import MAX_RECORD_BYTES
from headwater.engine.encode.columns import Column
from headwater.engine.encode.payloads import Taken, to_records
from headwater.engine.encode.table import Surveyed, to_columns
from headwater.engine.read.row_operations import passing_rows, with_derived
from headwater.engine.read.row_selection import RowSelection
from headwater.engine.shuffle.census import REPEATED
from headwater.engine.shuffle.split_keys import KeyRule
from headwater.engine.shuffle.splits import sampled_rows, splits_before_writing


class Encoded(NamedTuple):
    """`surveyed` and `columns` may still hold rows that were left out. `records.rows` are the others."""

    surveyed: Surveyed
    columns: dict[str, Column]  # Also those that only options read.
    features: dict[str, Column]
    records: Taken
    splits: Numbers | None  # Of the records. None where each is its own key.


@dataclass
class ChunkEncoder:
    rows: RowSelection
    rule: KeyRule
    input_split: str | None
    judged: Container[str] | None  # The columns whose bad values are certain, if not all.

    def encode(self, verdicts: NDArray[Any] | None) -> Encoded | None:
        """None if a value does not fit the guessed schema. `verdicts` come from a census."""
        config, schema, rows = self.rule.config, self.rule.schema, self.rows
        if config.where:
            passing = rows.without_bad_rows(
                lambda it: passing_rows(it.as_read_by(schema), schema, config), self.judged
            )
            if passing is None:
                return None
            rows.keep(passing, "filtered")
        if (encoded := self._encoded(needs_splits=verdicts is None and config.sample is None)) is None:
            return None
        if config.sample is None and verdicts is None:
            return encoded
        if config.sample is not None:
            rows.keep(sampled_rows(self.rule, encoded.surveyed, encoded.columns), "sampled_out")
        if verdicts is None:
            return self._encoded(needs_splits=True)
        # A piece that guessed its start wrongly may have more rows than were counted. It is read again.
        verdicts = np.append(verdicts, REPEATED)
        rows.keep(verdicts.take(rows.places, mode="clip") != REPEATED, "repeated")
        if (
            rows.surveyed.rows < encoded.surveyed.rows
            and (encoded := self._encoded(needs_splits=False)) is None
        ):
            return None
        records = Taken(encoded.records.all, rows.kept)
        return encoded._replace(records=records, splits=verdicts[rows.places[rows.kept]].astype(np.int64))

    def _encoded(self, needs_splits: bool) -> Encoded | None:
        config, schema, typed_missing = self.rule[:3]

        def convert(surveyed: Surveyed) -> tuple[Surveyed, dict[str, Column], Numbers | None]:
            read = with_derived(surveyed.as_read_by(schema), schema, config)
            columns = to_columns(read, schema, config)
            # A row in no range is a bad row in every pass.
            is_split = needs_splits or bool(config.split_range)
            return (
                read,
                columns,
                splits_before_writing(self.rule, self.input_split, read, columns) if is_split else None,
            )

        if (converted := self.rows.without_bad_rows(convert, self.judged)) is None:
            return None
        (surveyed, columns, splits), kept = converted, self.rows.kept
        features = {name: it for name, it in columns.items() if name in schema.kinds}
        records = Taken(to_records(surveyed, list(features.values()), schema, config, typed_missing), kept)
        if (too_large := np.diff(records.offsets) > MAX_RECORD_BYTES).any():
            problem = f"the record is over the limit of {MAX_RECORD_BYTES >> 20} MB."
            raise self.rows.error(int(kept[too_large.argmax()]), None, problem)
        return Encoded(surveyed, columns, features, records, None if splits is None else splits[kept])
