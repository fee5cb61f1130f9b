"""Runs the ORC library, which can abort its process on a damaged file. The parent does all file access."""

import io
import pickle
import sys
from typing import Any

from pyarrow.orc import ORCFile


def _ask(*message: Any) -> Any:
    pickle.dump(message, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
    sys.stdout.buffer.flush()
    return pickle.load(sys.stdin.buffer)


class _ParentFile(io.RawIOBase):
    def __init__(self, size: int) -> None:
        self._size, self._position = size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = (0, self._position, self._size)[whence] + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = _ask("read", self._position, min(size, self._size))
        self._position += len(data)
        return data


def _answer(orc: ORCFile, question: str | int) -> Any:
    if question == "outline":
        return orc.nstripes, orc.nrows, orc.schema
    if question == "stripe rows":
        return sum(len(orc.read_stripe(stripe, columns=[0])) for stripe in range(orc.nstripes))
    return orc.read_stripe(question)


def _serve() -> None:
    """A request has a question, and the size of the file if that is a new one."""
    size, question = pickle.load(sys.stdin.buffer)
    while True:
        try:
            if size is not None:
                orc = ORCFile(_ParentFile(size))
            reply = "answer", _answer(orc, question)
        except Exception as error:
            reply = "error", str(error)
        size, question = _ask(*reply)


if __name__ == "__main__":
    _serve()
