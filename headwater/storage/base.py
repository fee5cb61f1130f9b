"""What every store offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from headwater.errors import DataError, StorageError

T = TypeVar("T")

_REREADS = 20


@dataclass(slots=True, unsafe_hash=True)  # Never changed; freezing would triple the cost of making one.
class Entry:
    """A file as it was listed. `revision` changes whenever its bytes do."""

    uri: str
    size: int
    revision: str
    is_private: bool = field(default=False, kw_only=True, compare=False)  # Some users cannot read it.


class Writer(Protocol):
    def write(self, data: bytes, /) -> object: ...


class InputChangedError(DataError):
    @classmethod
    def of(cls, entry: Entry) -> "InputChangedError":
        return cls(f"{entry.uri} was changed or removed during the run. Run again once it is complete.")


def settled(uri: str, read_once: Callable[[], T]) -> T:
    """Reads a small file, and again for as long as other runs replace or remove it."""
    for _ in range(_REREADS):
        with suppress(InputChangedError):
            return read_once()
    raise StorageError(f"Cannot read {uri}: it keeps changing. Run again.")


class AccessDeniedError(StorageError):
    """The store knows the request, and does not allow it."""


class Store(ABC):
    remote = False  # Whether every request waits for a network.

    @abstractmethod
    def list(self, prefix: str, depth: int | None = None) -> Iterator[Entry]:
        """The files whose URIs start with `prefix`. Those over `depth` folders down may be left out."""

    @abstractmethod
    def stat(self, uri: str) -> Entry | None:
        """None unless there is a file at `uri`."""

    @abstractmethod
    def read(self, entry: Entry, start: int, stop: int) -> bytes:
        """A range of the listed revision. Raises InputChangedError if that is gone."""

    @abstractmethod
    def fingerprint(self, entry: Entry) -> str:
        """Stands for the file's content, as `method:value`."""

    @abstractmethod
    def create(self, uri: str) -> AbstractContextManager[Writer]:
        """Writes a file, which appears whole or not at all."""

    @abstractmethod
    def remove(self, uri: str) -> None:
        """Removes a file, if it exists."""

    @abstractmethod
    def remove_folder(self, uri: str) -> None:
        """Removes a folder with all that it holds, if it exists."""

    def share(self, source: str, target: str, size: int) -> None:
        """Gives a file of `size` bytes a second name in this store, without moving its bytes through here.

        Removing either leaves the other. Nothing happens if the source is gone.
        """
        raise NotImplementedError

    def unfinished_uploads(self, folder: str) -> Iterator[str]:
        """The URIs below a folder that have an upload open, which `list` does not show."""
        return iter(())

    def abort_uploads(self, uri: str) -> None:  # noqa: B027
        """Drops what a killed run had written of this file, or of files in this folder, unseen by `list`."""

    def require_conditional_writes(self, folder: str) -> None:  # noqa: B027
        """Refuses a store on which two runs could both win a race. It may write in `folder` to find out."""

    def create_scratch(self, uri: str) -> AbstractContextManager[Writer]:
        """Writes a file that need not survive a power cut."""
        return self.create(uri)

    def write_scratch(self, uri: str, data: bytes) -> None:
        with self.create_scratch(uri) as file:
            file.write(data)

    def write(self, uri: str, data: bytes) -> None:
        with self.create(uri) as file:
            file.write(data)
