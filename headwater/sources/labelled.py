"""An input that belongs to a class, or that a row of a table describes."""

import os
import tempfile
import weakref
from dataclasses import dataclass, field
from typing import Any, NamedTuple, SupportsBytes

from headwater.sources.base import InputFile
from headwater.storage.local import reporting


class Spill:
    """A temporary file without a name, which lasts as long as any of its blocks."""

    def __init__(self) -> None:
        with reporting("write", tempfile.gettempdir()):
            self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def add(self, data: Any) -> "SpilledBlock":
        with reporting("write", tempfile.gettempdir()):
            block = SpilledBlock(self, self.file.tell(), self.file.write(data))
            self.file.flush()
        return block


@dataclass(frozen=True, eq=False)
class SpilledBlock:
    spill: Spill
    start: int
    size: int

    def __bytes__(self) -> bytes:
        return os.pread(self.spill.file.fileno(), self.size, self.start)


class Row(NamedTuple):
    """Neighbours share a block, so that a work unit reads little more than its own rows."""

    block: SupportsBytes  # Some rows of the table, as an Arrow stream.
    number: int  # Within the block.
    origin: str  # A digest of the table.


@dataclass(slots=True, unsafe_hash=True)
class LabelledFile(InputFile):
    label: str | None
    row: Row | None = field(default=None, repr=False)


def label_of(file: InputFile) -> str | None:
    return file.label if isinstance(file, LabelledFile) else None


def row_of(file: InputFile) -> Row | None:
    return file.row if isinstance(file, LabelledFile) else None
