"""Progress reports."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class Progress:
    """Reports to no one."""

    def start(self, stage: str, total: int | None) -> None:
        pass

    def advance(self, amount: int) -> None:
        pass

    def counting(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            yield item
            self.advance(1)


@contextmanager
def progress_bar(shown: bool) -> Iterator[Progress]:
    """A bar on standard error, which is removed at the end."""
    if not shown:
        yield Progress()
        return
    from rich import progress as rich
    from rich.console import Console

    with rich.Progress(
        *rich.Progress.get_default_columns(), console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task("Listing", total=None)

        class Shown(Progress):
            def start(self, stage: str, total: int | None) -> None:
                bar.reset(task, description=stage, total=total)

            def advance(self, amount: int) -> None:
                bar.advance(task, amount)

        yield Shown()
