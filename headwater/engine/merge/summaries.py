"""What some rows showed, in a form that adds up over chunks, units and runs."""

from dataclasses import dataclass, field

from headwater.engine.encode.evidence import TypeEvidence, merge_into
from headwater.engine.shuffle.census import Digests
from headwater.engine.statistics.summary import Statistics, merge_statistics

BRANCHES, LEVELS = 64, 3


@dataclass
class Summary:
    evidence: TypeEvidence = field(default_factory=dict)
    statistics: Statistics = field(default_factory=dict)
    # Each span's columns in the order of the files, and whether one is a feature even without a value.
    span_columns: dict[int, dict[str, bool]] = field(default_factory=dict)
    decimal_marks: set[tuple[str, int]] = field(default_factory=set)  # Files, each with a mark it shows.
    row_digests: dict[str, int] = field(default_factory=dict)  # Of a query's records, by input split.
    is_encoded: bool = True  # False if any of the rows were only surveyed.
    left_out: dict[str, int] = field(default_factory=dict)  # Counts of rows, by their reason.
    digests: list[Digests] = field(default_factory=list)  # In a census.

    def add(self, later: "Summary") -> None:
        """Takes over parts of `later`, which is of no use afterwards."""
        merge_into(self.evidence, later.evidence)
        merge_statistics(self.statistics, later.statistics)
        for span, columns in later.span_columns.items():
            own = self.span_columns.setdefault(span, {})
            own |= {name: is_required or own.get(name, False) for name, is_required in columns.items()}
        self.decimal_marks |= later.decimal_marks
        self.row_digests |= {
            split: self.row_digests.get(split, 0) + it for split, it in later.row_digests.items()
        }
        self.is_encoded &= later.is_encoded
        self.left_out |= {reason: self.left_out.get(reason, 0) + it for reason, it in later.left_out.items()}
        self.digests += later.digests

    def required_columns(self) -> dict[int, list[str]]:
        return {span: [name for name in it if it[name]] for span, it in self.span_columns.items()}


class SummaryTree:
    """Adds summaries in a tree whose shape follows from their numbers alone.

    Those of one number are added first, then BRANCHES numbers at a time, and so on for LEVELS. Sketches
    depend on the order of merging, so this gives the same bytes on any number of workers. It also thins a
    row's sketch once for each level, and not once for each later unit.
    """

    def __init__(self) -> None:
        self._levels, self._number = [Summary() for _ in range(LEVELS + 1)], -1

    def add(self, leaf: Summary, number: int | None = None) -> None:
        """Numbers never fall. By default each leaf has the next."""
        number = self._number + 1 if number is None else number
        self._close(sum(number // BRANCHES**it != self._number // BRANCHES**it for it in range(LEVELS)))
        self._levels[0].add(leaf)
        self._number = number

    def _close(self, levels: int) -> None:
        for level in range(levels):
            self._levels[level + 1].add(self._levels[level])
            self._levels[level] = Summary()

    def total(self) -> Summary:
        """Ends the tree."""
        self._close(LEVELS)
        return self._levels[-1]
