"""Fills a local folder whole or not at all, and clears what a killed run left of the same work.

A run holds a lock on its hidden folder. The system lifts that when the run dies, which tells the next one.
"""

import fcntl
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Literal

import xxhash

from headwater.errors import UsageError
from headwater.storage import documents, leases

Work = Literal["staging", "unpacking"]

_DIGITS = {"staging": 12, "unpacking": 8}  # As gc knows these folders.
_CONTENT, _MOVES = "content", "moves.json"


class OccupiedError(UsageError):
    @classmethod
    def of(cls, target: str) -> "OccupiedError":
        return cls(f"{target} already holds something else. Give a new or empty folder.")


@contextmanager
def _locked(folder: str, wait: bool) -> Iterator[bool]:
    """False if another process has the lock, or the file system has no locks."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        is_ours = False
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB * (not wait))
            is_ours = True
        yield is_ours
    finally:
        os.close(descriptor)


def _new_name(prefix: str, digits: int) -> str:
    return prefix + uuid.uuid4().hex[:digits]


def _clear(prefix: str, digits: int) -> None:
    parent, start = os.path.split(prefix)
    names = []
    with suppress(OSError):
        names = [
            it for it in os.listdir(parent) if re.fullmatch(f"{re.escape(start)}[0-9a-f]{{{digits}}}", it)
        ]
    for folder in (os.path.join(parent, name) for name in names):
        with suppress(OSError), _locked(folder, wait=False) as is_abandoned:
            if is_abandoned and os.stat(folder).st_uid == os.geteuid():
                _take_back(folder)
                # A lock may not reach other machines. A run there now fails, and cannot publish a part.
                leases.release(folder)
                os.rename(folder, doomed := _new_name(prefix, digits))
                shutil.rmtree(doomed)


def _take_back(folder: str) -> None:
    """Undoes a move, entry by entry, that was cut short."""
    moves, content = documents.read(os.path.join(folder, _MOVES), "inodes"), os.path.join(folder, _CONTENT)
    if moves and os.path.isdir(content) and os.listdir(content):
        for name, inode in moves["inodes"].items():
            if (
                os.path.lexists(moved := os.path.join(os.path.dirname(folder), name))
                and os.lstat(moved).st_ino == inode
            ):
                os.rename(moved, os.path.join(content, name))
    with suppress(FileNotFoundError):
        os.remove(os.path.join(folder, _MOVES))


@contextmanager
def _private_folder(prefix: str, digits: int) -> Iterator[str]:
    """A temporary folder whose path starts with `prefix`. Those that killed runs left go first."""
    _clear(prefix, digits)
    while True:
        os.mkdir(folder := _new_name(prefix, digits), 0o700)
        with ExitStack() as stack:
            with suppress(FileNotFoundError):
                stack.enter_context(_locked(folder, wait=True))
            if os.path.isdir(folder):  # Or another run cleared it before it was locked.
                stack.callback(shutil.rmtree, folder, ignore_errors=True)
                yield folder
                return


def temporary_folder() -> AbstractContextManager[str]:
    """A private one in TMPDIR. If this process is killed, the next one that asks for such removes it."""
    return _private_folder(*_temporary_place())


def _temporary_place() -> tuple[str, int]:
    return os.path.join(tempfile.gettempdir(), "headwater-staging-"), _DIGITS["staging"]


def _place(target: str, work: Work) -> tuple[str, int]:
    """The start of the hidden folders' paths, which tells their target, and the digits that follow."""
    is_irreplaceable = os.path.isdir(target) and (os.path.ismount(target) or os.path.samefile(target, "."))
    parent, digits = target if is_irreplaceable else os.path.dirname(target), _DIGITS[work] // 2
    return os.path.join(parent, f".{work}-{xxhash.xxh3_64_hexdigest(os.fsencode(target))[:digits]}"), digits


def require_vacant(target: str, work: Work) -> None:
    """Raises OccupiedError unless `target` is new or empty, once what killed runs left is cleared."""
    clear_abandoned(target, work)
    _require_vacant(os.path.realpath(target), work)


def clear_abandoned(target: str, work: Work) -> None:
    """What goes to an object store is staged in TMPDIR."""
    if not target.startswith("/"):
        _clear(*_temporary_place())
        return
    prefix, digits = _place(folder := os.path.realpath(target), work)
    for parent in (folder, os.path.dirname(folder)):
        _clear(os.path.join(parent, os.path.basename(prefix)), digits)


def _require_vacant(folder: str, work: Work) -> None:
    own = os.path.basename(_place(folder, work)[0])
    if os.path.lexists(folder) and (
        not os.path.isdir(folder) or any(own not in it for it in os.listdir(folder))
    ):
        raise OccupiedError.of(folder)


@contextmanager
def staged(target: str, work: Work, mode: int, last: str = "") -> Iterator[str]:
    """A hidden folder, which becomes `target` if all goes well. A link is followed, and stays.

    The current folder and a mount point cannot be replaced, so the entries move in, ending with `last`.
    """
    require_vacant(target := os.path.realpath(target), work)
    prefix, digits = _place(target, work)
    os.makedirs(os.path.dirname(prefix), exist_ok=True)
    with _private_folder(prefix, digits) as folder:
        leases.grant(folder)
        with leases.kept(folder):
            os.mkdir(content := os.path.join(folder, _CONTENT), mode)
            yield content
            if not leases.is_held(folder):
                raise leases.lost(folder)
            if os.path.dirname(folder) == target:
                with _locked(target, wait=True):
                    _require_vacant(target, work)
                    _move_in(folder, last)
            else:
                _replace(content, target, work)


def _move_in(folder: str, last: str) -> None:
    entries = sorted(os.scandir(os.path.join(folder, _CONTENT)), key=lambda it: it.name == last)
    documents.write(
        os.path.join(folder, _MOVES), {"inodes": {it.name: os.lstat(it).st_ino for it in entries}}
    )
    try:
        for entry in entries:
            os.rename(entry, os.path.join(os.path.dirname(folder), entry.name))
    finally:
        _take_back(folder)


def _replace(content: str, target: str, work: Work) -> None:
    if os.path.isdir(target):
        shutil.copymode(target, content)
    try:
        os.rename(content, target)  # Which replaces nothing but an empty folder.
    except OSError:
        _require_vacant(target, work)
        raise
