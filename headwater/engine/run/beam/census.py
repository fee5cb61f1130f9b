"""The steps of a census. Each judge decides the rows whose digests lie in its range."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from headwater._util.parallel import ordered_map
from headwater.engine.run.beam.block_table import READERS
from headwater.engine.run.beam.messages import Mail, Message
from headwater.engine.run.beam.scratch import Place, ScratchFile, adjacent_blocks
from headwater.engine.run.beam.work import Whole, Work, task_blocks
from headwater.engine.shuffle import census
from headwater.engine.shuffle.blocks import BlockStore
from headwater.engine.shuffle.census import ENTRY, RANGE_BITS, Digests, Verdicts
from headwater.options.config import IngestConfig


class Noted(NamedTuple):
    """One stretch's digests for one judge."""

    stretch: int
    entries: Place


class Judge(NamedTuple):
    number: int


class Counted(NamedTuple):
    judge: int
    classes: Counter[int]


class Judged(NamedTuple):
    """One judge's verdict on each of some entries."""

    entries: Place
    verdicts: Place


def _bits(work: Work) -> int:
    """Those that pick the judge. There are up to three reads for each judge and stretch."""
    return min(max((work.layout.group_stretches // 3).bit_length() - 1, 1), RANGE_BITS)


def _first_step(work: Work) -> str:
    return "count" if work.config.stratify else "judge"


def add_digests(file: ScratchFile, work: Work, held: Sequence[Digests]) -> list[Place]:
    places, width = [], 1 << RANGE_BITS - _bits(work)
    for first in range(0, 1 << RANGE_BITS if held else 0, width):
        blocks = [it for key in range(first, first + width) for it in census.blocks_in_range(held, key)]
        places.append(file.add_block(np.concatenate([np.zeros(0, np.uint8), *blocks])))
    return places


def to_judges(work: Work, stretch: int, places: Sequence[Place]) -> Iterator[Message]:
    for number, place in enumerate(places):
        if place.size:
            yield Message(_first_step(work), number, Noted(stretch, place), stretch)


def start(done: Work, following: Whole) -> Iterator[Message]:
    for number in range(1 << _bits(done)):
        yield Message(_first_step(done), number, done)
        yield Message(_first_step(done), number, Judge(number))
    yield Message("resume", 0, following)


def _hold(work: Work, noted: Sequence[Noted], store: BlockStore) -> list[Digests]:
    """With each stretch as a unit, whose rows are its entries."""
    held = []
    for it, block in zip(noted, ordered_map(lambda it: it.entries.block(), noted, READERS), strict=True):
        entries = block.view(ENTRY).copy()
        entries["unit"], entries["row"] = it.stretch, np.arange(len(entries))
        held.append(Digests.of(entries, it.stretch, store, _bits(work)))
    return held


def count(mail: Mail) -> Iterator[Message]:
    """A class's share of each split follows from its size, which every judge must know first."""
    if not (work := mail.first(Work)):
        return
    (own,), noted = mail.all(Judge), mail.all(Noted)
    with task_blocks() as store:
        counted = Counted(own.number, census.count_classes(work.config, _hold(work, noted, store)))
    yield from (Message("judge", it, counted, own.number) for it in range(1 << _bits(work)))
    yield from (Message("judge", own.number, it, it.stretch) for it in noted)
    yield from (Message("judge", own.number, it) for it in (work, own))


def judge(mail: Mail) -> Iterator[Message]:
    if not (work := mail.first(Work)):
        return
    (own,), noted, shares = mail.all(Judge), mail.all(Noted), None
    if counted := mail.all(Counted):
        if len(counted) < 1 << _bits(work):
            return  # Another has failed.
        before = sum((it.classes for it in counted if it.judge < own.number), Counter())
        shares = census.Shares(work.config, sum((it.classes for it in counted), Counter()), before)
    with task_blocks() as store:
        verdicts = census.decide(work.config, _hold(work, noted, store), shares)
    with work.scratch.create() as file:
        places = [file.add_value(verdicts[it.stretch]) for it in noted]
    for it, place in zip(noted, places, strict=True):
        yield Message("encode", it.stretch, Judged(it.entries, place), own.number)


def verdicts_of(config: IngestConfig, judged: Sequence[Judged]) -> Verdicts:
    """Those of one stretch."""
    if not judged:
        return {}
    entries = np.concatenate([*adjacent_blocks([it.entries for it in judged])]).view(ENTRY)
    verdicts = np.concatenate([*ordered_map(lambda it: it.verdicts.value(), judged, READERS)])
    units, rows = entries["unit"].copy(), entries["row"].copy()
    del entries
    found = {}
    for unit in np.unique(units).tolist():
        own = np.flatnonzero(units == unit)
        found[unit] = census.no_verdicts(config, rows[own].max() + 1)
        found[unit][rows[own]] = verdicts[own]
    return found
