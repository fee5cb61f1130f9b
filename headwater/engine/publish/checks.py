"""Refuses what only all of the rows can show to be wrong."""

from collections.abc import Sequence

from headwater.dataset.manifest import Shard
from headwater.engine.encode.evidence import by_letters
from headwater.engine.encode.schema import Schema
from headwater.engine.merge.results import MergedResults
from headwater.engine.publish.split_history import check_splits_hold
from headwater.engine.resolve.job import Job
from headwater.engine.write.shards import ShardPlan
from headwater.errors import DataError, UsageError, suggest
from headwater.kernels import evidence as ev

_LEAST_SHARE_TO_MISS = 50


def settle(job: Job, merged: MergedResults, guess: Schema) -> Schema:
    """The schema that all rows call for."""
    files, summary = merged.files, merged.summary
    if not job.is_whole:
        if (schema := guess.with_evidence(summary.evidence)).expression_error and schema.columns:
            raise schema.expression_error
        return schema
    for option in ("select", "drop", "rename"):
        derived = () if option == "rename" else job.config.derive
        for name in getattr(job.config, option):
            if files.names and name.casefold() not in by_letters([*files.names, *derived]):
                raise UsageError(
                    f"{option}: there is no column {name!r}. {suggest(name, sorted(files.names))}"
                )
    if not files.rows_kept and not job.config.allow_empty:
        holder = "The query's result" if job.queries_run else job.config.input
        which = f" for span {job.span}" if job.is_spanned and len(job.spans) == 1 else ""
        but = " but bad ones" if files.rejects else ""
        raise DataError(f"{holder} holds no rows{but}{which}. Set allow_empty if an empty dataset is wanted.")
    schema = guess.with_evidence(summary.evidence)
    schema.check(job.config)
    if job.config.names_columns and not schema.kinds:
        raise UsageError("select and drop leave no column.")
    is_emptied = merged.confirms(guess, schema) and files.rows_kept == sum(summary.left_out.values())
    if is_emptied and not job.config.allow_empty:
        given = " and ".join(it for it in ("where", "sample") if getattr(job.config, it))
        raise DataError(
            f"None of the {files.rows_kept:,} rows is left after {given}. Keep more, or set allow_empty."
        )
    for uri, shown in sorted(summary.decimal_marks):
        if (
            shown == ev.POINT_OR_THOUSANDS
            and (uri, ev.COMMA) not in summary.decimal_marks
            and merged.confirms(guess, schema)
        ):
            raise DataError(
                f"{uri} has ambiguous numbers such as 1.234, and only other files show a decimal comma. "
                "Set decimal to ',' if that holds for all, or else save the files alike."
            )
    check_splits_hold(job, summary)
    return schema


def check_no_split_is_empty(job: Job, shards: Sequence[ShardPlan | Shard]) -> None:
    config = job.config
    if not job.is_whole or config.allow_empty or config.passes_splits_through or config.split_range:
        return
    rows = dict.fromkeys(config.split_names, 0)
    for shard in shards:
        rows[shard.split] += shard.rows
    for split, buckets in config.hash_buckets.items():
        share = sum(rows.values()) * buckets // sum(config.hash_buckets.values())
        if not rows[split] and share >= _LEAST_SHARE_TO_MISS:
            cause = "Equal rows share a split, and too few differ. Keep a column that tells them apart"
            if key := ", ".join(map(repr, config.split_by)):
                cause = f"Rows that agree in {key} share a split, and it has too few values. Split by an id"
            raise DataError(
                f"The split {split!r} would be empty, though its share is {share:,} rows. "
                f"{cause}, or set allow_empty."
            )
