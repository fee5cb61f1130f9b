"""An input that belongs to a class."""

from dataclasses import dataclass

from headwater.sources.base import InputFile


@dataclass(slots=True, unsafe_hash=True)
class LabelledFile(InputFile):
    label: str


def label_of(file: InputFile) -> str | None:
    return file.label if isinstance(file, LabelledFile) else None
