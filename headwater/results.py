"""What a driver hands back, and the manifest that is made of it."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from importlib import import_module

from headwater.errors import DataError
from headwater.manifest import Feature, Input, Manifest, Shard
from headwater.resolve import Job
from headwater.schema import Schema
from headwater.tally import Tally

_LIBRARIES = ("headwater", "pyarrow", "numpy", "numba", "isal")


def settle(job: Job, tally: Tally, guess: Schema) -> Schema:
    """The schema that all rows call for."""
    if not tally.rows.total() and not job.config.allow_empty:
        raise DataError(f"{job.config.input} holds no rows. Set allow_empty if an empty dataset is wanted.")
    schema = Schema(tally.findings, guess.fixed)
    schema.check(job.config)
    return schema


@dataclass(frozen=True)
class Result:
    features: list[Feature]
    shards: list[Shard]
    input_rows: Mapping[tuple[str, str | None], int]
    bare_rows: int
    notes: list[str]

    @classmethod
    def of(cls, schema: Schema, tally: Tally, shards: list[Shard]) -> "Result":
        return cls(schema.features(), shards, tally.rows, tally.bare_rows, tally.notes + schema.notes())

    def manifest(self, job: Job) -> Manifest:
        config = job.config
        versions = {name: str(import_module(name).__version__) for name in _LIBRARIES}
        return Manifest(
            id=job.id,
            created=datetime.now(timezone.utc),
            series=job.series,
            spans=list(job.spans),
            inherited=job.inherited,
            span=job.span,
            version=job.version,
            config=config.dump() | {"format": job.format},
            rows={
                name: sum(it.rows for it in self.shards if it.split == name) for name in config.split_names
            },
            features=self.features,
            inputs=[
                Input(
                    uri=it.uri,
                    size=it.size,
                    fingerprint=it.fingerprint,
                    split=it.split,
                    rows=self.input_rows[it.uri, it.split],
                )
                for it in job.inputs
            ],
            shards=self.shards,
            skipped=list(job.skipped),
            bare_rows=self.bare_rows,
            notes=self.notes,
            software=versions | {"python": platform.python_version()},
        )
