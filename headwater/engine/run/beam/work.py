"""What the steps of one job know."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from headwater.engine.plan import Layout, Section
from headwater.engine.resolve.job import Job
from headwater.engine.run.beam.messages import Message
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


def task_blocks() -> "closing[LocalBlockStore]":
    """Where a task holds rows. Past a budget they spill to its worker's disk."""
    return closing(LocalBlockStore(_HELD_BYTES))
