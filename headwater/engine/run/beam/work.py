"""What the steps of one job know."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from headwater import storage
from headwater.engine.plan import Layout, Section
from headwater.engine.resolve.job import Job
from headwater.engine.run.beam.messages import Mail, Message
from headwater.engine.run.beam.progress import Reporter
from headwater.engine.run.beam.scratch import Scratch
from headwater.engine.run.passes import Pass
from headwater.engine.shuffle.blocks import LocalBlockStore
from headwater.options.config import IngestConfig
from headwater.sources.base import Source

_HELD_BYTES = 512 << 20


@dataclass(frozen=True)
class Work:
    """All that a task needs besides its own part. It holds nothing that grows with the input."""

    config: IngestConfig
    source: Source
    layout: Layout
    scratch: Scratch
    reporter: Reporter
    current: Pass  # Whose verdicts, if it has any, are empty: each stretch gets its own.
    passes_done: int = 0

    @property
    def saves_space(self) -> bool:
        """Whether to compress blocks. For one group on a disk, that takes longer than writing them."""
        return (
            storage.store_for(self.scratch.uri).remote or self.layout.stretches > self.layout.group_stretches
        )


class Whole(NamedTuple):
    """What only the gates need."""

    job: Job
    sections: list[Section]
    work: Work

    def start_pass(self) -> Iterator[Message]:
        for section in self.sections:
            yield Message("cut", section.number, section)
            yield Message("cut", section.number, self.work)
        yield Message("decide", 0, self)


def resume(mail: Mail) -> Iterator[Message]:
    """The first step, and the one after a census."""
    for whole in mail.all(Whole):
        whole.work.scratch.check_is_shared()
        yield from whole.start_pass()


def task_blocks() -> "closing[LocalBlockStore]":
    """Where a task holds rows. Past a budget they spill to its worker's disk."""
    return closing(LocalBlockStore(_HELD_BYTES))
