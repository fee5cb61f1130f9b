"""What the targets share. Each module in targets/ has:

check(data)       raises on a finding, and says whether the parser accepted the input
generate(chance)  a well-formed input, most of the time; the seeds are the first few
TOKENS            words for the mutator to splice in
"""

from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from random import Random
from unittest.mock import patch

FINDINGS = Path(__file__).parent / "findings"
# The parsers of one group take turns.
GROUPS = {
    "tfrecord": ["tfrecord"],
    "example": ["example", "columns"],
    "patterns": ["patterns"],
    "checkpoint": ["archive", "tensors"],
    "csv": ["csv", "cells"],
    "formats": ["json", "avro"],
    "images": ["images"],
    "media": ["audio", "tar"],
}


def load(name):
    return import_module(f"fuzz.targets.{name}")


def seeds(name):
    return [load(name).generate(Random(seed)) for seed in range(40)]


def past_findings(name):
    return sorted(FINDINGS.glob(f"{name}/*"))


def options_and_body(data):
    """The first byte of an input chooses the options."""
    return data[0] if data else 0, data[1:]


def some(chance, make, most=4):
    return [make() for _ in range(chance.randint(0, most))]


@cache
def source(format_name, **options):
    from headwater.options.config import IngestConfig
    from headwater.sources import formats

    return formats.create(format_name, IngestConfig(input="fuzz", **options))


def file_of(data):
    from headwater.sources.base import InputFile
    from headwater.storage import FetchedEntry

    return InputFile(FetchedEntry("memory://fuzz/input", len(data), "", data), "input", None, "")


def read(source, data, parts=1):
    """The batches, and the reading of each piece. Unlike a run, this lets any error through as it is."""
    from headwater.sources.base import Piece, Reading, RowError

    pieces = source.cut(file_of(data), parts) if parts > 1 and data else [Piece(file_of(data))]
    batches, readings = [], []
    for piece in pieces:
        reading, found = Reading(), None
        if not piece.exact_start:  # As in a run, a piece is read again if its guess was wrong.
            with suppress(RowError):
                found = list(source.read(piece, reading))
            piece = replace(piece, start=readings[-1].end, exact_start=True)
        if found is None or reading.first != piece.start:
            found = list(source.read(piece, reading := Reading()))
        batches += found
        readings.append(reading)
    for batch in batches:
        batch.table.validate(full=True)
    return batches, readings


@contextmanager
def shrunk(sizes, wanted=True):
    """Lowers the sizes of windows and batches, so that a small input crosses their edges."""
    with ExitStack() as stack:
        for name, size in sizes.items() if wanted else ():
            stack.enter_context(patch(f"headwater.{name}", size))
        yield
