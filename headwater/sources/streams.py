"""Opens a file as a stream of UTF-8 text."""

from typing import BinaryIO, cast

import pyarrow as pa

from headwater.sources.base import InputFile
from headwater.storage import open_entry


def is_plain(file: InputFile, encoding: str) -> bool:
    """Whether the stored bytes are the text itself, so that a reader can start anywhere."""
    return encoding == "utf-8"


def open_text(file: InputFile, encoding: str) -> BinaryIO:
    stream = open_entry(file.entry)
    if encoding != "utf-8":
        stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")
    return cast(BinaryIO, stream)
