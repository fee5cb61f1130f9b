"""Carries types, label numbers and splits from one run to the next, so that a quiet day changes none."""

import logging
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from headwater._util.digests import digest
from headwater._util.terminal import defused
from headwater.dataset import Dataset, states
from headwater.dataset.manifest import RULES_VERSION, Inheritance, Input, Kind, Legacy, Manifest, SplitHistory
from headwater.dataset.series import series_in
from headwater.dataset.spans import SpanSet
from headwater.dataset.split_history import split_history_of
from headwater.engine.resolve.job import Request
from headwater.sources.base import InputFile

_MOST_NAMED = 5


def passed_on(manifest: Manifest) -> dict[str, Kind]:
    """A column that was all blank showed no type of its own, so it passes on only one that it was given."""
    return {
        it.name: it.kind for it in manifest.features if it.kind and not (it.blank and it.origin == "inferred")
    }


def _content(inputs: Iterable[Input | InputFile], rules_version: int) -> str | None:
    files = [(it.uri, it.split, it.fingerprint) for it in inputs]
    return digest([rules_version, files]) if files else None


def legacy_of(manifest: Manifest) -> Legacy:
    kinds = passed_on(manifest)
    return Legacy(
        id=manifest.id,
        span=manifest.span,
        content=_content(manifest.inputs, manifest.rules_version),
        received=manifest.inherited,
        passed_on=Inheritance(
            source=manifest.id,
            kinds=kinds,
            labels=manifest.labels,
            time_types={name: it for name, it in manifest.time_types().items() if name in kinds},
            split_history=split_history_of(manifest),
        ),
    )


def inherit(job: Request, earlier: Iterable[Legacy]) -> Request:
    """The job with what its series has settled.

    `earlier` is read only as far as needed. It gives the job's own span, then the nearest lower one, then
    higher spans upwards; and within a span, the dataset of the latest run first.
    """
    config, nearest, earlier = job.config, None, iter(earlier)
    keeps_types = config.inherit and job.is_spanned
    for legacy in earlier:
        nearest = nearest or legacy
        if legacy.span != job.span:
            earlier = chain([legacy], earlier)
            break
        # An unchanged rerun is the same dataset, whatever has been published since.
        got = legacy.received
        is_allowed = not got or (
            (keeps_types or not (got.kinds or got.labels)) and not (config.resplit and got.split_history)
        )
        if is_allowed and (as_recorded := replace(job, inherited=got)).id == legacy.id:
            return as_recorded
    if nearest is None:
        return job
    history = nearest.passed_on.split_history
    if nearest.content and nearest.content == _content(job.files, RULES_VERSION):
        # The same rows under other options, such as declared types, are a dataset in their own right.
        history = nearest.received.split_history if nearest.received else None
    elif history:
        history = _completed(history, job, (it for it in earlier if it.span > max(job.span, nearest.span)))
    kept = nearest.passed_on
    if not keeps_types or nearest.span > job.span:
        kept = Inheritance(source=nearest.id, kinds={})
    kept = kept.model_copy(update={"split_history": None if config.resplit else history})
    return replace(job, inherited=kept if kept.kinds or kept.labels or kept.split_history else None)


def _completed(history: SplitHistory, job: Request, later: Iterable[Legacy]) -> SplitHistory:
    """A span may have been split only as part of a later window, whose history then has the rest too."""
    known = {span for it in history.columns for span in it.spans}
    for other in (it.passed_on.split_history for it in later) if not known.issuperset(job.spans) else ():
        if not other or other.options != history.options:
            continue
        more = [
            it.model_copy(update={"spans": SpanSet.of(new)})
            for it in other.columns
            if (new := {*it.spans} - known)
        ]
        if any(span in it.spans for it in more for span in job.spans):
            types = {
                name: list(dict.fromkeys([*history.types.get(name, []), *other.types.get(name, [])]))
                for name in {**history.types, **other.types}
            }
            return history.model_copy(update={"types": types, "columns": history.columns + more})
    return history


def nearest_first(
    spans: Sequence[int], job: Request, read: Callable[[int], Iterable[Legacy]]
) -> Iterator[Legacy]:
    """What `inherit` takes, given the sorted spans that may have datasets and a way to read each one's."""
    higher, has_lower = bisect_right(spans, job.span), False
    for span in (spans[at] for at in reversed(range(higher))):
        for legacy in read(span):
            has_lower = span < job.span
            yield legacy
        if has_lower:
            break
    for at in range(higher, len(spans)):
        yield from read(spans[at])


def with_earlier_types(job: Request, series: states.Series) -> Request:
    def read(span: int) -> Iterator[Legacy]:
        return (legacy_of(it.manifest) for it in series.ending_at(span))

    return inherit(job, nearest_first(series.spans, job, read))


def with_types_compared(backfill: Iterable[Dataset], root: str) -> Iterator[Dataset]:
    """Warns of a span that was published before the one below it, and has other types for that reason."""
    last = None
    for dataset in backfill:
        if last and dataset.reused:
            _compare_types(last, dataset)
        yield (last := dataset)
    if last and not last.reused:
        series = states.Series(root, series_in(last.manifest))
        higher = (it for span in series.spans if span > last.span for it in series.ending_at(span))
        if following := next(higher, None):
            _compare_types(last, following)


def _compare_types(lower: Dataset, higher: Dataset) -> None:
    if not higher.manifest.config.get("inherit", True):
        return
    declared = {it.name for it in higher.manifest.features if it.origin == "declared"}
    before, after = (passed_on(it.manifest) | it.manifest.time_types() for it in (lower, higher))
    if others := [it for it in after if it not in declared and before.get(it, after[it]) != after[it]]:
        told = ", ".join(f"{it} is {after[it]}, not {before[it]}" for it in others[:_MOST_NAMED])
        logging.getLogger("headwater").warning(
            "Span %s was published without the types of span %s, and keeps its own: %s. To give all spans "
            "one type, declare it with types (--types), and run the backfill again.",
            higher.date or higher.span,
            lower.date or lower.span,
            defused(told) + ", and more" * (len(others) > _MOST_NAMED),
        )
