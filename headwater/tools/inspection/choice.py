"""Picks the dataset that a root stands for, and describes a root's datasets for a person to choose from."""

import os
from collections.abc import Sequence
from typing import Any

from headwater import storage
from headwater._util.digests import digest
from headwater._util.parallel import ordered_map
from headwater.dataset import Dataset, tags_and_pins
from headwater.dataset.content import options_of
from headwater.dataset.names import name_of
from headwater.dataset.series import series_in
from headwater.errors import DataError, StorageError, UsageError, suggest
from headwater.options.ranges import to_span
from headwater.tools.inspection.catalog import Catalog

_LISTED = 20


def _number(span: Any) -> int | None:
    try:
        return None if span is None else int(str(to_span(span)))
    except ValueError:
        raise UsageError(
            f"{span!r} is not a span. Write a whole number, or a date like 2024-01-31."
        ) from None


def _span_name(dataset: Dataset) -> str:
    return str(dataset.date or dataset.span)


def confirmed(dataset: Dataset, span: Any, tag: str | None) -> Dataset:
    """A dataset that was named outright, provided that `span` and `tag` do not ask for another."""
    if _number(span) not in (None, dataset.span) or (
        tag is not None and tag not in tags_and_pins.tags(dataset.uri)
    ):
        raise UsageError(
            f"{dataset.uri} is a dataset without that span or tag. To pick another, give its root."
        )
    return dataset


def choose(catalog: Catalog, span: Any, tag: str | None) -> Dataset:
    try:
        chosen = _among_readable(catalog, span, tag)
    except DataError as error:
        if not (passed_over := catalog.passed_over()):
            raise
        told = str(error)
        if not any(_number(span) in (None, it.span) for it in catalog.datasets):
            told = (
                f"{catalog.root} has no dataset{f' of span {span}' * (span is not None)} that you may read."
            )
        raise DataError("\n".join([told, passed_over])) from None
    if tag is None:
        _require_none_later(catalog, chosen, is_span_given=span is not None)
    if len(catalog.closed) > len(catalog.closed_datasets):  # Any other folder may be a renamed dataset.
        catalog.warn_of_closed()
    return chosen


def _require_none_later(catalog: Catalog, chosen: Dataset, is_span_given: bool) -> None:
    for it in reversed(catalog.closed_datasets):
        if it.span == chosen.span:
            is_later = it.run is None or it.run > catalog.states.last_run(chosen)
        else:
            is_later = it.span is None or (it.span > chosen.span and not is_span_given)
        if is_later:
            raise StorageError(
                f"You may not read {it.uri}, which may be the dataset that {catalog.root} stands for. "
                f"Ask its owner for access, or name one that you may read, such as {chosen.uri}."
            )


def _among_readable(catalog: Catalog, span: Any, tag: str | None) -> Dataset:
    number, root = _number(span), catalog.root
    if not (found := catalog.with_states()):
        raise DataError(
            f"{root} is not a dataset: it has no manifest.json, and no datasets under it. "
            "Give the uri that ingest returned, or its output root."
        )
    if number is not None:
        spans = dict.fromkeys(map(_span_name, reversed(found)))
        if not (found := [it for it in found if it.span == number]):
            raise DataError(f"{root} has no dataset of span {span}. It has {_some(list(spans), ', ')}.")
    if tag is not None:
        found = _tagged(catalog, found, tag, root if span is None else f"span {span} in {root}")
    else:
        found = _current(catalog, found)
    # A link or a copy is the same dataset, and the one under Headwater's own name stands for them.
    found.sort(key=lambda it: (not os.path.islink(it.uri), name_of(it.span, it.id) in it.uri))
    if len(choices := list({it.id: it for it in found}.values())) > 1:
        raise UsageError(f"{root} has {len(choices)} datasets that fit. Give one of them:\n{_lines(choices)}")
    return choices[0]


def _tagged(catalog: Catalog, datasets: list[Dataset], tag: str, where: str) -> list[Dataset]:
    tags = catalog.map(lambda it: tags_and_pins.tags(it.uri), datasets)
    if not (known := sorted({name for names in tags for name in names})) or tag not in known:
        raise DataError(
            f"No dataset of {where} has the tag {tag!r}. {suggest(tag, known) if known else ''}".strip()
        )
    return [it for it, names in zip(datasets, tags, strict=True) if tag in names]


def _current(catalog: Catalog, datasets: list[Dataset]) -> list[Dataset]:
    """For each series and set of options, the last run's dataset at the series' latest span."""
    latest = {series_in(it.manifest): it.span for it in datasets}
    datasets = [it for it in datasets if it.span == latest[series_in(it.manifest)]]
    current = sorted((it for it in datasets if it.state == "current"), key=catalog.states.last_run)
    alive = {series_in(it.manifest) for it in current}
    if stale := [it for it in datasets if series_in(it.manifest) not in alive]:
        raise DataError(
            f"Span {_span_name(stale[0])} in {catalog.root} has no current dataset: a later run read other "
            f"content. Ingest the span again, or give a dataset's own folder:\n{_lines(datasets)}"
        )
    ids = {digest([series_in(it.manifest), options_of(it.manifest)]): it.id for it in current}.values()
    return [it for it in current if it.id in ids]


def _some(items: list[str], between: str) -> str:
    more = [f"and {len(items) - _LISTED:,} more"] * (len(items) > _LISTED)
    return between.join(items[:_LISTED] + more)


def _lines(datasets: list[Dataset]) -> str:
    """Each with the options in which they differ."""
    options = [options_of(it.manifest) | {"input": it.manifest.config.get("input")} for it in datasets]
    names = sorted(
        {name for it in options for name in it if any(other.get(name) != it[name] for other in options)}
    )

    def line(dataset: Dataset, own: dict[str, Any]) -> str:
        facts = [
            f"span {_span_name(dataset)}",
            dataset.state,
            *(f"{it}={own[it]!r:.80}" for it in names if it in own),
        ]
        return f"  {dataset.uri}  ({', '.join(filter(None, facts))})"

    return _some(list(map(line, datasets, options)), "\n")


def described(datasets: Sequence[Dataset]) -> list[dict[str, Any]]:
    def describe(dataset: Dataset) -> dict[str, Any]:
        found = tags_and_pins.of(dataset.uri)
        return dataset.facts() | {
            "date": dataset.date and dataset.date.isoformat(),
            "spans": dataset.manifest.spans,
            "created": dataset.manifest.created.isoformat(),
            "state": dataset.state,
            "series": dataset.manifest.config.get("series") or series_in(dataset.manifest),
            "tags": [it.name for it in found if it.kind == "tag"],
            "models": [it.name for it in found if it.kind == "model"],
        }

    requests = storage.requests_at_once(*(it.uri for it in datasets[:1]))
    return list(ordered_map(describe, datasets, requests))
