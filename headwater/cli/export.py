"""The command that writes a dataset in another layout."""

import click

import headwater
from headwater._util.words import counted, megabytes
from headwater.cli.output import answer, json_option
from headwater.cli.picking import picking


@click.command()
@click.argument("dataset")
@click.argument("target")
@picking("dataset")
@click.option("--to", required=True, metavar="LAYOUT", help="npy, hdf5, zarr, lmdb or parquet.")
@json_option
def export(dataset: str, target: str, to: str, as_json: bool) -> None:
    """Write a dataset into the new folder TARGET, as a few large files with random access."""
    done = headwater.export(dataset, target, to=to)
    verb, rows = "Reused" if done["reused"] else "Exported", sum(done["rows"].values())
    files = counted(len(done["files"]), "file")
    lines = [f"{verb} {counted(rows, 'row')} in {files} ({megabytes(done['size'])} MB)."]
    renamed = [it for it in done["features"] if it["key"] != it["name"] and to != "parquet"]
    lines += [f"{it['name']!r} is stored as {it['key']}." for it in renamed]
    answer(as_json, done, [*lines, f"Output: {done['uri']}"])
