"""One type for each feature, chosen from the evidence of every row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, cast

from headwater.dataset.manifest import Feature, Inheritance, Kind, TimeType, ValueType
from headwater.engine.encode.decimal_marks import Marks, choose_marks
from headwater.engine.encode.evidence import ColumnEvidence, TypeEvidence, merge_into, other_spellings
from headwater.engine.encode.expressions import Expression, arrow_type, bind
from headwater.errors import DataError, UsageError, require_columns
from headwater.kernels import evidence as ev
from headwater.options.config import IngestConfig

# A timestamp comes before a date, which widens to it.
TIME_TYPES: dict[TimeType, int] = {
    "timestamp": ev.TIMESTAMP,
    "date": ev.DATE,
    "time": ev.TIME,
    "duration": ev.DURATION,
}
AFRESH = "Declare its type in types, or start afresh with inherit off (--no-inherit)."
_WIDENINGS = {("int64", "float"), ("int64", "bytes"), ("float", "bytes"), ("date", "timestamp")}


def kind_of(value_type: ValueType | None) -> Kind | None:
    return value_type if value_type in ("float", "bytes", None) else "int64"


def infer_type(evidence: int) -> ValueType | None:
    if evidence & ev.NEEDS_TEXT:
        return "bytes"
    if evidence & ev.TIMES:
        return next(name for name, bit in TIME_TYPES.items() if evidence & bit)
    if evidence & ev.FRACTION or (evidence & ev.FLOAT and not evidence & ev.INEXACT):
        return "float"
    if evidence & ev.NUMBER:
        return "int64"
    return "bytes" if evidence & ev.MARKER else None


class Fixed(NamedTuple):
    """A type that does not depend on the evidence."""

    type: ValueType
    origin: Literal["declared", "inherited"]
    admits_times: bool = False  # An int64 whose source does not say what it counts.


@dataclass(frozen=True)
class Given:
    """What the options and the earlier runs settle before any row is read."""

    fixed: Mapping[str, Fixed] = field(default_factory=dict)
    named: Sequence[str] = ()  # By an option.
    earlier_names: Sequence[str] = ()
    earlier_types: Mapping[str, Sequence[ValueType | None]] = field(default_factory=dict)
    is_window: bool = False
    where: str | None = None
    derive: Mapping[str, str] = field(default_factory=dict)
    dropped: Sequence[str] = ()  # Of the derived columns.

    @classmethod
    def of(
        cls,
        config: IngestConfig,
        from_schema: Mapping[str, Kind],
        inherited: Inheritance | None,
        is_window: bool,
    ) -> "Given":
        inherited = inherited or Inheritance(source="", kinds={})
        times, history = inherited.time_types or {}, inherited.split_history
        fixed = {
            name: Fixed(times.get(name, kind), "inherited", inherited.time_types is None)
            for name, kind in inherited.kinds.items()
        }
        spelled = {name: {"int": "int64", "text": "bytes"}.get(it, it) for name, it in config.types.items()}
        for name, declared in {**from_schema, **spelled}.items():
            # A schema says int64 of a time too, so the unit of the span before stays.
            kept = times.get(name) if declared == "int64" and name not in config.types else None
            fixed[name] = Fixed(kept or cast(ValueType, declared), "declared", admits_times=True)
        named = [*config.types, *config.split_by, *config.context_columns, *config.distinct_by]
        earlier = [*(from_schema or inherited.kinds)], history.types if history else {}
        # Otherwise the name is that of a column of the source, which the derived one replaces.
        dropped = [it for it in config.drop if it not in config.rename and config.reads(it)]
        return cls(fixed, named, *earlier, is_window, config.where, config.derive, dropped)


class Schema:
    """`evidence` goes by the names in the files, and everything else by the features' names."""

    def __init__(self, evidence: TypeEvidence, given: Given) -> None:
        self.evidence, self.given, self.fixed = evidence, given, given.fixed
        read = {name: it for name, it in evidence.items() if name not in given.derive}
        self.renamed = other_spellings(read, given.named, given.earlier_names)
        self.columns: TypeEvidence = {}
        for name, column in read.items():
            merge_into(self.columns, {self.renamed.get(name, name): column})
        self.marks = choose_marks(
            {name: it.evidence for name, it in self.columns.items() if self._has_numbers(name)}
        )
        self.types = {name: self._type(name) for name in self.columns if self._is_feature(name)}
        self.derived: dict[str, Expression] = {}
        self.condition: Expression | None = None
        # Not raised yet, since more rows may bring the column, or another type for it.
        self.expression_error = self._bind_expressions() if given.where or given.derive else None
        # Without the columns that are read only for an option.
        self.kinds = {
            name: kind_of(it)
            for name, it in self.types.items()
            if not self.columns[name].evidence & ev.HIDDEN
        }
        self.type_history = {name: self._type_history(name) for name in self.types}

    def _bind_expressions(self) -> UsageError | None:
        """A derived column's type follows from its expression alone, so finding it takes no pass."""
        seen, place = {name: arrow_type(it, self.columns[name]) for name, it in self.types.items()}, "where"
        try:
            for name, text in self.given.derive.items():
                place = f"derive {name}"
                self.derived[name] = bind(text, seen)
                shown = self.derived[name].result
                self.columns[name] = self.evidence.get(name, shown)._replace(
                    evidence=shown.evidence | ev.HIDDEN * (name in self.given.dropped),
                    source_types=shown.source_types,
                    depth=shown.depth,
                )
                self.types[name] = self._type(name)
                seen[name] = arrow_type(self.types[name], self.columns[name])
            place = "where"
            self.condition = bind(self.given.where, seen, is_condition=True) if self.given.where else None
        except UsageError as error:
            return type(error)(f"{place}: {error}")
        return None

    def _has_numbers(self, name: str) -> bool:
        if name in self.fixed:
            return self.fixed[name].type in ("int64", "float")
        return not self.columns[name].evidence & ev.NEEDS_TEXT

    def _evidence(self, name: str) -> int:
        return self.marks.get(name, Marks()).applied_to(self.columns[name].evidence)

    def _type(self, name: str) -> ValueType | None:
        evidence, fixed = self._evidence(name), self.fixed.get(name)
        if fixed and fixed.type == "int64" and fixed.admits_times and evidence & ev.TIMES:
            return infer_type(evidence & ev.TIMES)
        return fixed.type if fixed else infer_type(evidence)

    def _is_feature(self, name: str) -> bool:
        if self.columns[name].is_feature or name in self.fixed:
            return True
        # Which items of a list are missing can depend on the list's type.
        owner = name.removesuffix(".valid")
        if owner == name or owner not in self.columns:
            return False
        gaps = {"bytes": 0, "float": ev.MARKER}.get(self._type(owner) or "bytes", ev.MARKER | ev.NAN)
        return bool(self.columns[owner].evidence & gaps)

    def _type_history(self, name: str) -> list[ValueType | None]:
        earlier = self.given.earlier_types.get(name, ())
        if not earlier and self.given.is_window and name not in self.fixed:
            first = infer_type(self.columns[name].first_evidence)
            earlier = [first] * ((first, self.types[name]) in _WIDENINGS)
        return list(dict.fromkeys([*earlier, self.types[name]]))

    def with_evidence(self, evidence: TypeEvidence) -> "Schema":
        return Schema(evidence, self.given)

    @property
    def has_points_for_thousands(self) -> bool:
        return any(it.thousands & ev.POINT_OR_THOUSANDS for it in self.marks.values())

    def reads_like(self, other: "Schema") -> bool:
        """Whether both make the same records of the same rows, and put them in the same splits."""
        thousands = [
            {name: it.thousands for name, it in side.marks.items() if it.thousands} for side in (self, other)
        ]
        return (
            self.type_history == other.type_history
            and self.types == other.types
            and self.renamed == other.renamed
            and thousands[0] == thousands[1]
            and (self.derived, self.condition) == (other.derived, other.condition)
        )

    def admits(self, more: TypeEvidence) -> bool:
        """Whether this evidence changes nothing in how rows are read."""
        news = {
            name: it
            for name, it in more.items()
            if not (known := self.evidence.get(name))
            or it.evidence & ~known.evidence
            or it.has_twin > known.has_twin
            or it.optional < known.optional
            or it.depth > known.depth
            or not it.source_types <= known.source_types
        }
        merge_into(together := dict(self.evidence) if news else {}, news)
        return not self.expression_error and (not news or self.reads_like(self.with_evidence(together)))

    def check(self, config: IngestConfig) -> None:
        """Refuses what only the whole input can show to be wrong."""
        if self.expression_error and self.columns:
            raise self.expression_error
        named = {"stratify": [config.stratify] if config.stratify else []}
        for option in ("types", "split_by", "context_columns", "distinct_by", "stratify"):
            known = self.kinds if option == "context_columns" else self.types
            if known:
                require_columns(option, named.get(option, getattr(config, option)), known)
        for name, kind in self.types.items():
            if kind != "bytes" and (
                problem := self._number_problem(name, config) or self._time_problem(name)
            ):
                raise DataError(f"The column {name!r} {problem}")

    def _number_problem(self, name: str, config: IngestConfig) -> str | None:
        evidence, fixed = self._evidence(name), self.fixed.get(name)
        if (
            fixed
            and fixed[:2] == ("float", "inherited")
            and evidence & ev.INEXACT
            and not evidence & ev.FRACTION
        ):
            return (
                "was float in the span before, and now holds whole numbers that float32 would change. "
                + AFRESH
            )
        if not config.decimal and (problem := self.marks.get(name, Marks()).problem):
            return (
                f"{problem}. Set decimal or thousands to ',' or '.', or declare the column as text in types."
            )
        return None

    def _time_problem(self, name: str) -> str | None:
        evidence, fixed, own = self.columns[name].evidence, self.fixed.get(name), self.types[name]
        held = [it for it, bit in TIME_TYPES.items() if evidence & bit]
        mend = "Give it one type in the files, or declare it as text in types."
        if held and evidence & ev.PLAIN_NUMBER:
            return f"holds a {held[0]} in some files and a plain number, with no unit, in others. {mend}"
        if len(held) > 1 and (held != ["timestamp", "date"] or own == "float"):
            return f"holds a {held[0]} in some files and a {held[-1]} in others. {mend}"
        are_alike = own in held or {own, *held} == {"date", "timestamp"}
        has_changed = not are_alike if held else own in TIME_TYPES and evidence & ev.PLAIN_NUMBER
        if fixed and fixed.origin == "inherited" and has_changed:
            now = held[0] if held else "plain number"
            return f"was {own} in the span before, and now holds a {now}. {AFRESH}"
        if held and not are_alike and own != "float":
            return f"holds a {held[0]}, which cannot be read as the declared {own}. Declare another type."
        return None

    def notes(self) -> list[str]:
        spellings = [
            f"{name}: is spelled {other} in some files, and is read as one column."
            for other, name in self.renamed.items()
        ]
        return spellings + [f"{name}: {note}" for name in self.types for note in self._notes(name)]

    def _notes(self, name: str) -> Iterator[str]:
        evidence, fixed = self._evidence(name), self.fixed.get(name)
        if fixed:
            if fixed[:2] == ("bytes", "inherited") and infer_type(evidence) in ("int64", "float"):
                yield f"holds only numbers, but stays text as in the span before. {AFRESH}"
        elif evidence & ev.NO_NUMBER == ev.BOOLEAN:
            yield "holds true and false, which stay text. Declare it as bool in types to get 1 and 0."
        elif evidence & ev.NO_NUMBER and evidence & ev.NUMBER:
            yield "holds both numbers and other text, so it is text. Declare it in types to find the rows."
        elif evidence & ev.ADORNED:
            yield "holds amounts such as 41.5%, $4.50 or (42), so it is text. Declare it as float in types."
        if self.marks.get(name, Marks()).thousands & ev.POINT_OR_THOUSANDS:
            yield "1.234 is read as 1234, since the file's other numbers have a decimal comma."

    def features(self, rows: int) -> list[Feature]:
        return [self._feature(name, self.columns[name], rows) for name in self.kinds]

    def _feature(self, name: str, column: ColumnEvidence, rows: int) -> Feature:
        return Feature(
            name=name,
            kind=self.kinds[name],
            source_type=" | ".join(sorted(column.source_types)),
            origin=self.fixed[name].origin if name in self.fixed else "inferred",
            depth=column.depth,
            blank=not column.evidence & ev.VALUE,
            rounded=column.rounded,
            worst_error=column.worst_error,
            time_type=next((it for it in TIME_TYPES if it == self.types[name]), None),
            missing=rows - column.rows_with_value,
            null_markers=column.null_markers,
        )
