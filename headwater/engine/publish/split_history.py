"""Records how this run hashed its rows, and refuses a run that would move rows that were split before."""

from headwater.dataset.manifest import HashedColumns, SplitHistory
from headwater.dataset.spans import SpanSet
from headwater.dataset.split_history import hashing_options
from headwater.engine.encode.evidence import by_letters
from headwater.engine.encode.schema import Schema
from headwater.engine.merge.summaries import Summary
from headwater.engine.resolve.job import Job
from headwater.errors import DataError


def check_splits_hold(job: Job, summary: Summary) -> None:
    if not job.config.hashes_whole_rows:
        return
    everywhere = by_letters(summary.evidence)
    for span, names in summary.required_columns().items():
        before = job.hashed_columns(span)
        if not before or (before.even_if_absent and len(before.spans) > 1):
            continue  # That record does not tell which span had which column.
        present = everywhere if before.even_if_absent else by_letters(names)
        lost = [it for it in before.names if it.casefold() not in present]
        if 0 < len(lost) < len(before.names):  # With no column left, these are other rows.
            holder = f"Span {span}" if job.is_spanned else "The input"
            raise DataError(
                f"{holder} had the column {lost[0]!r} when its rows "
                "were split, and now lacks it, so most of them would change split. Restore the column, or "
                "accept new splits with resplit (--resplit) and retrain the models that saw the old ones."
            )


def history_notes(job: Job, summary: Summary) -> list[str]:
    history = job.inherited and job.inherited.split_history
    if job.config.stratify and job.hashed_columns(job.span):
        return [
            "These rows were split before. stratify keeps the shares exact, so a few may have changed split."
        ]
    if not history or not job.config.hashes_whole_rows:
        return []
    if not job.earlier_columns and any(span in it.spans for it in history.columns for span in job.spans):
        return ["An earlier run split these rows under other options, so they may now be in other splits."]
    added: dict[str, None] = {}
    for span, names in summary.required_columns().items():
        known = by_letters(before.names) if (before := job.hashed_columns(span)) else {}
        if not known.keys().isdisjoint(by_letters(names)):
            added |= {name: None for name in names if name.casefold() not in known}
    return [
        f"{name}: came after these rows were first split, so it has no say in their split." for name in added
    ]


def extended_history(job: Job, schema: Schema, summary: Summary) -> SplitHistory:
    groups = {(tuple(it.names), it.even_if_absent): list(it.spans) for it in job.earlier_columns}
    for span, names in summary.required_columns().items():
        before = job.hashed_columns(span)
        if before and by_letters(names).keys().isdisjoint(by_letters(before.names)):
            groups[tuple(before.names), before.even_if_absent].remove(span)
            before = None
        if names and not before:
            groups.setdefault((tuple(sorted(names)), False), []).append(span)
    return SplitHistory(
        types={**{name: list(it) for name, it in schema.given.earlier_types.items()}, **schema.type_history},
        options=hashing_options(job.config.dump()),
        columns=[
            HashedColumns(spans=SpanSet.of(spans), names=list(names), even_if_absent=even_if_absent)
            for (names, even_if_absent), spans in groups.items()
            if spans
        ],
    )
