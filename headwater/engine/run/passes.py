"""Decides how often the input is read. Both drivers ask here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from headwater.engine.encode.schema import Schema
from headwater.engine.merge.results import MergedResults
from headwater.engine.publish.checks import settle
from headwater.engine.resolve.job import Job
from headwater.engine.shuffle.census import Digests, Verdicts, decide
from headwater.options.config import IngestConfig


@dataclass(frozen=True)
class Pass:
    schema: Schema
    settled: bool = False  # Whether the schema comes from every row.
    verdicts: Verdicts | None = None  # Of the census that came before.


def most_passes(config: IngestConfig) -> int:
    """Beam's graph is built before it runs, with a stage for each."""
    return 3 if config.needs_census else 2


def after(
    job: Job,
    done: Pass,
    merged: MergedResults,
    judge: Callable[[IngestConfig, Sequence[Digests]], Verdicts] = decide,
) -> Pass | Schema:
    """The pass that comes next or, if this one's records are the final ones, their schema."""
    schema = settle(job, merged, done.schema)
    if not merged.confirms(done.schema, schema):
        return Pass(schema, settled=True)
    if job.config.needs_census and done.verdicts is None:
        return Pass(schema, settled=True, verdicts=judge(job.config, merged.summary.digests))
    return schema
