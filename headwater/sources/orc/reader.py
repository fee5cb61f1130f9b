"""Asks a child process about an ORC file. Children are reused, and end when this process does."""

import atexit
import pickle
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from headwater._util.children import script_command

_idle: list[Any] = []


def _take_child() -> Any:
    with suppress(IndexError):
        while (child := _idle.pop()).poll() is not None:
            _end(child)
        return child
    command = script_command(str(Path(__file__).with_name("child.py")))
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def _end(child: Any) -> None:
    with suppress(OSError), child:
        child.kill()


@atexit.register
def _end_idle() -> None:
    while _idle:
        _end(_idle.pop())


@contextmanager
def open_orc(stream: Any) -> Iterator[Callable[[str | int], Any]]:
    """Gives a function that takes "outline" or "stripe rows", or a stripe's number and then "more".

    The last two give the stripe's parts, and None after them.
    """
    size, child = stream.seek(0, 2), _take_child()

    def exchange(message: Any) -> Any:
        try:
            pickle.dump(message, child.stdin, pickle.HIGHEST_PROTOCOL)
            child.stdin.flush()
            return pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise ValueError("the ORC library crashed on it. It is damaged, or memory ran out.") from None

    def ask(question: str | int) -> Any:
        nonlocal size
        (kind, *content), size = exchange((size, question)), None
        while kind == "read":
            stream.seek(content[0])
            kind, *content = exchange(stream.read(content[1]))
        if kind == "error":
            raise ValueError(content[0])
        return content[0]

    try:
        yield ask
        ask("done")
    except BaseException:
        _end(child)
        raise
    _idle.append(child)
