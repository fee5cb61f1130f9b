"""The errors that users see. Each message says where, what, and how to mend it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class HeadwaterError(Exception):
    """A failure that the command reports without a traceback."""

    exit_status = 1


class UsageError(HeadwaterError, ValueError):
    """The call or the config is wrong."""

    exit_status = 2


class DataError(HeadwaterError):
    """The input is missing, damaged or ambiguous."""


class RowError(DataError):
    """A fault at a line or row of a piece. Its place in the file is known once the pieces before are read."""

    def __init__(self, uri: str, position: int, column: str | None, problem: str) -> None:
        super().__init__(uri, position, column, problem)
        self.uri, self.position, self.column, self.problem = uri, position, column, problem

    def located(self, measure: str, passed: int) -> DataError:
        column = f", column {self.column!r}" if self.column is not None else ""
        return DataError(f"{self.uri}, {measure} {passed + self.position + 1}{column}: {self.problem}")


class OneTooManyError(RowError):
    """A bad row that could be set aside, if `rejects` allowed one more."""


class StorageError(HeadwaterError):
    """A disk or an object store failed or refused."""


class OutOfMemoryError(HeadwaterError):
    """The machine, or a limit set on the process, had less memory than the run needed."""


@contextmanager
def reporting_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise OutOfMemoryError(
            "Memory ran out. Set memory (--memory) to less than the process may use, or use fewer workers. "
            "If single rows are very large, leave their columns out with drop."
        ) from None


@contextmanager
def naming(what: str) -> Iterator[None]:
    """Turns whatever a format's library raises on damaged data into an error that says what it read."""
    try:
        yield
    except (HeadwaterError, MemoryError):
        raise
    except Exception as error:
        raise DataError(f"Cannot read {what}: {str(error) or type(error).__name__}") from error


def refuse_later_format(uri: str, stored: int, known: int) -> None:
    if stored > known:
        raise DataError(f"{uri} has format {stored}. Upgrade Headwater to open it.")


class HeadwaterWarning(UserWarning):
    """A run skipped, rounded or guessed something. The dataset's manifest has the same notes."""


def suggest(wrong: str, choices: Iterable[str], otherwise: str | None = None) -> str:
    """A sentence that offers the nearest choice, or else the first few.

    With `otherwise` there are too many to list, and so only a very near one is offered.
    """
    names = list(choices)
    by_folded = {name.lower(): name for name in names}
    if near := get_close_matches(wrong.lower(), by_folded, n=1, cutoff=0.75 if otherwise else 0.6):
        return f"Did you mean {by_folded[near[0]]!r}?"
    return otherwise or f"Choose from: {', '.join(names[:40])}{', ...' if len(names) > 40 else ''}."


def require_columns(option: str, names: Iterable[str], known: Iterable[str]) -> None:
    known = dict.fromkeys(known)
    for name in names:
        if name not in known:
            raise UsageError(f"{option}: there is no column {name!r}. {suggest(name, known)}")
