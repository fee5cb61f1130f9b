"""What a pipeline remembers of its spans, in its root, where every runner finds it.

Each file is replaced whole and none is edited, so runs that overlap need no lock.
See docs/reference/stored-formats.md.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

import headwater
from headwater import storage
from headwater.dataset.manifest import Legacy, Manifest
from headwater.engine.resolve.inheritance import inherit, legacy_of, nearest_first
from headwater.engine.resolve.job import Request
from headwater.errors import DataError, UsageError
from headwater.storage import documents

_FOLDER = ".history"
RecordT = TypeVar("RecordT", bound=BaseModel)


class _Ingest(BaseModel):
    legacy: Legacy
    entry: str = ""


class Baseline(BaseModel):
    span: int
    folder: str
    splits: list[str]
    is_itself: bool = False  # A person accepted the very statistics that are being judged.


class Verdict(BaseModel):
    span: int
    fingerprint: str
    folder: str
    splits: list[str]
    accepted_by: str  # "checks", "warn" or "user". Empty for a stopped span.
    baseline: Baseline | None
    files: str = ""  # A digest of the span's input files.
    entry: str = ""

    def as_baseline(self, is_itself: bool = False) -> Baseline:
        return Baseline(span=self.span, folder=self.folder, splits=self.splits, is_itself=is_itself)


class _Upgraded(BaseModel):
    pass


@dataclass(frozen=True)
class SpanHistory:
    """What a pipeline remembers of its spans: their types, their verdicts and which you accepted.

    Give it to an ExampleGen as `history`, and to `SpanValidator`.

    Args:
        root: The pipeline's root. The history lies in `ROOT/.history/NAME`.
        name: The pipeline's name.

    Raises:
        UsageError: The name has other characters than letters, digits, `_`, `.` and `-`.
    """

    root: str
    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.name):
            raise UsageError(f"{self.name!r} cannot name a history. Use letters, digits, '_' and '-'.")
        object.__setattr__(self, "root", storage.normalize(self.root))

    @property
    def folder(self) -> str:
        return storage.join(self.root, _FOLDER, self.name)

    @classmethod
    def at(cls, folder: str) -> "SpanHistory":
        root, _, name = folder.rpartition(f"/{_FOLDER}/")
        return cls(root or "/", name)

    def relative(self, uri: str) -> str:
        """So that a root can be moved or restored elsewhere."""
        return storage.normalize(uri).removeprefix(storage.join(self.root, ""))

    def absolute(self, folder: str) -> str:
        return folder if folder.startswith("/") or "://" in folder else storage.join(self.root, folder)

    def inheriting(self, source: Request) -> Request:
        folder = f"series/{source.series}"

        def read(span: int) -> Iterator[Legacy]:
            # The span's last run may have read an edit that has been undone since.
            places = [f"{folder}/span-{span}", *([f"ingests/{source.id}"] if span == source.span else [])]
            return (it.legacy for place in places if (it := self._read(_Ingest, place)))

        spans = self._spans(folder) or self._adopt_datasets(source.series)
        return inherit(source, nearest_first(spans, source, read))

    def _adopt_datasets(self, series: str) -> list[int]:
        """0.1.0 kept no history here, but the datasets that it left in the root show their types."""
        is_used = next(storage.store_for(self.root).list(storage.join(self.root, "")), None)
        found = [it.manifest for it in headwater.datasets(self.root)] if is_used else []
        latest = {
            it.span: it
            for it in sorted(found, key=lambda it: it.created)
            if it.series == series and it.software.get("headwater") == "0.1.0"
        }
        for manifest in latest.values():
            self.record_legacy(series, legacy_of(manifest))
        return sorted(latest)

    def record_legacy(self, series: str, legacy: Legacy) -> None:
        self._write(f"series/{series}/span-{legacy.span}", _Ingest(legacy=legacy))

    def record_ingest(self, source: Request, manifest: Manifest, entry: str) -> None:
        self.record_legacy(source.series, legacy := legacy_of(manifest))
        self._write(f"ingests/{source.id}", _Ingest(legacy=legacy, entry=entry))

    def repeat_ingest(self, source: Request, dataset_id: str) -> str | None:
        earlier = self._read(_Ingest, f"ingests/{source.id}")
        if earlier is None or earlier.legacy.id != dataset_id:
            return None
        self.record_legacy(source.series, earlier.legacy)
        return earlier.entry

    def baseline_for(self, span: int, fingerprint: str) -> Baseline | None:
        """The nearest accepted span at or below this one, or else above it."""
        if earlier := self._read(Verdict, f"accepted/{fingerprint}"):
            return earlier.baseline  # A rerun meets the one it met before, and so keeps its verdict.
        spans = self._spans("accepted")
        nearest = [it for it in spans if it <= span][-1:] or spans[:1]
        verdict = self._read(Verdict, f"accepted/span-{nearest[0]}") if nearest else None
        return verdict.as_baseline() if verdict else None

    def record_verdict(self, verdict: Verdict, key: str | None = None) -> None:
        """`key` stands for all that went into the verdict."""
        places = [f"validated/span-{verdict.span}", "validated/last"]
        if verdict.accepted_by:
            places += _accepted_places(verdict)
        for place in places + ([f"verdicts/{key}"] if key else []):
            self._write(place, verdict)

    def repeat_verdict(self, key: str) -> str | None:
        if verdict := self._read(Verdict, f"verdicts/{key}"):
            self.record_verdict(verdict)
        return verdict.entry if verdict else None

    def last_verdict(self, span: int) -> Verdict | None:
        return self._read(Verdict, f"validated/span-{span}")

    def is_stopped(self, span: int) -> bool:
        """Tells whether the span's last validation stopped it, and no one has accepted it since.

        Args:
            span: The span's number.

        Returns:
            False also for a span that was never validated.
        """
        last = self.last_verdict(span)
        return bool(last and not last.accepted_by and not self._read(Verdict, f"accepted/{last.fingerprint}"))

    def accept(self, span: int | None = None) -> int:
        """Makes `span`, or else the span validated last, a baseline as it was last seen."""
        verdict = self._read(Verdict, "validated/last" if span is None else f"validated/span-{span}")
        if verdict is None:
            which = "a span" if span is None else f"span {span}"
            raise UsageError(f"The pipeline {self.name} has not validated {which}. Run it first.")
        if verdict.accepted_by:
            raise UsageError(
                f"Span {verdict.span} was not stopped in its last run. Name a stopped span with --span."
            )
        self.record_acceptance(verdict)
        return verdict.span

    def record_acceptance(self, verdict: Verdict) -> None:
        by_user = {"accepted_by": "user", "baseline": verdict.as_baseline(is_itself=True)}
        for place in _accepted_places(verdict):
            self._write(place, verdict.model_copy(update=by_user))

    @property
    def is_upgraded(self) -> bool:
        return self._read(_Upgraded, "upgraded") is not None

    def take_over(self, older: "SpanHistory") -> None:
        """Adds the files of `older` that this history lacks."""
        own = storage.listing(self.folder)
        for path, entry in storage.listing(older.folder).items():
            if path not in own:
                storage.write(storage.join(self.folder, path), storage.fetch_now(entry).data)
        self._write("upgraded", _Upgraded())

    def _spans(self, folder: str) -> list[int]:
        prefix = storage.join(self.folder, folder, "span-")
        names = (it.uri.removeprefix(prefix) for it in storage.store_for(prefix).list(prefix, 0))
        return sorted(int(match[1]) for name in names if (match := re.fullmatch(r"(-?\d+)\.json", name)))

    def _write(self, place: str, record: BaseModel) -> None:
        documents.write(storage.join(self.folder, f"{place}.json"), record.model_dump(mode="json"))

    def _read(self, kind: type[RecordT], place: str) -> RecordT | None:
        content: Any = documents.read(uri := storage.join(self.folder, f"{place}.json"))
        try:
            return None if content is None else kind.model_validate(content)
        except ValidationError as error:
            raise DataError(f"{uri} is damaged. Restore or remove it.") from error


def _accepted_places(verdict: Verdict) -> list[str]:
    return [f"accepted/span-{verdict.span}", f"accepted/{verdict.fingerprint}"]
