"""Trino's client fetches the rows of the query in `source`, and throws them away. It writes nothing."""

from pathlib import Path

from trino.dbapi import connect

PACKAGES = ("trino",)


def run(source: Path, output: Path, url: str, raw: bool) -> None:
    with connect(url, user="benchmark", legacy_primitive_types=raw) as connection:
        cursor = connection.cursor()
        cursor.execute((source / "query.sql").read_text())
        while cursor.fetchmany(10_000):
            pass
