"""An ordered, bounded map over threads, and reading ahead."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def ordered_map(function: Callable[[T], R], items: Iterable[T], workers: int) -> Generator[R, None, None]:
    """Yields results in the order of `items`, with at most twice `workers` of them under way."""
    if workers <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers, thread_name_prefix="headwater")
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterator[T], cancel: Callable[[], object] = lambda: None) -> Generator[T, None, None]:
    """A thread fetches each item while the one before is used. None of them may be None.

    `cancel` is called before waiting for a fetch that is no longer wanted.
    """
    with ThreadPoolExecutor(1, thread_name_prefix="headwater") as pool:
        try:
            coming = pool.submit(next, items, None)
            # Once Polars is imported, Ctrl-C ends only a wait that has a timeout.
            while (item := coming.result(timeout=1e9)) is not None:
                coming = pool.submit(next, items, None)
                yield item
        except BaseException:
            cancel()
            raise
