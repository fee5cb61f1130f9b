"""How steps talk. Each element is a message to one task of one step, and other steps pass it on.

So a graph with many paths runs as one chain with one leaf, which is all that some runners, such as Dask's,
run rightly.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from headwater._util.resources import rare_collections
from headwater.engine.run.beam.packing import pack, unpack
from headwater.errors import DataError, UsageError

T = TypeVar("T")
Element = tuple[str, bytes]


class Message(NamedTuple):
    step: str
    task: object  # Which of the step's tasks. Its text is part of the key.
    body: Any
    order: Any = 0  # Among the bodies of its type that the task gets.


class Mail:
    """What one task got. A bundle that ran twice sent equal messages, of which one is kept."""

    def __init__(self, packed: Iterable[bytes]) -> None:
        self._bodies: dict[type, dict[Any, Any]] = defaultdict(dict)
        for data in packed:
            order, body = unpack(data)
            self._bodies[type(body)][order] = body

    def all(self, kind: type[T]) -> list[T]:
        return [body for _, body in sorted(self._bodies[kind].items())]

    def first(self, kind: type[T]) -> T | None:
        return next(iter(self.all(kind)), None)


class Failure(NamedTuple):
    """A fault in the input or the options. Raising it would make a runner retry it, and bury its words."""

    error: DataError | UsageError


def elements(job: int, messages: Iterable[Message]) -> Iterator[Element]:
    """A body that goes to many tasks in turn is packed once."""
    latest: dict[type, tuple[Message, bytes]] = {}
    for message in messages:
        before, packed = latest.get(type(message.body), (None, b""))
        if not before or before.body is not message.body or before.order != message.order:
            packed = pack((message.order, message.body))
            latest[type(message.body)] = message, packed
        yield f"{message.step}/{job}/{message.task}", packed


@dataclass(frozen=True)
class Step:
    name: str
    handle: Callable[[Mail], Iterator[Message]]
    is_gate: bool = False  # It has one task, without whose word no later step does anything.

    def run(
        self, key: str, packed: Iterable[bytes], gate: str, fail: Callable[[Exception], None]
    ) -> Iterator[Element]:
        """`gate` is the next gate, at which a failure stops the job."""
        step, job, task = key.split("/")
        if step != self.name:
            yield from ((key, it) for it in packed)
            return
        try:
            with rare_collections():
                if failure := (mail := Mail(packed)).first(Failure):
                    raise failure.error
                yield from elements(int(job), self.handle(mail))
        except (DataError, UsageError) as error:
            if self.is_gate:
                fail(error)
            else:  # Tasks are numbered in the order of the input, whose first fault is reported.
                yield from elements(int(job), [Message(gate, 0, Failure(error), (len(task), task))])
