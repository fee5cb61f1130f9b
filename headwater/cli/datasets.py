"""The commands that look at published datasets."""

import json
import math
from typing import Any

import click

import headwater

_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def _say(*lines: str) -> None:
    from headwater.summary import print_lines

    print_lines(lines)


@click.command("list")
@click.argument("root")
@_json
def list_datasets(root: str, as_json: bool) -> None:
    """List the datasets under an output root or a pipeline root."""
    found = headwater.datasets(root)
    if as_json:
        click.echo(json.dumps([it.facts() | {"created": it.manifest.created.isoformat()} for it in found]))
        return
    lines = [
        f"span {it.span:<6} {it.manifest.created:%Y-%m-%d %H:%M} {sum(it.rows.values()):>14,} rows  {it.uri}"
        for it in found
    ]
    _say(*lines or [f"{root} holds no datasets."])


@click.command()
@click.argument("dataset")
@_json
def show(dataset: str, as_json: bool) -> None:
    """Describe a dataset. With --json, print its whole manifest."""
    opened = headwater.open(dataset)
    if as_json:
        click.echo(json.dumps(opened.facts() | opened.manifest.model_dump(mode="json")))
        return
    from headwater.summary import print_summary

    print_summary(opened, verb="Found")


def _printable(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_printable, value))
    if isinstance(value, float):
        import numpy as np

        return float(str(np.float32(value))) if math.isfinite(value) else str(value)
    if not isinstance(value, bytes):
        return value
    try:
        return value.decode()
    except UnicodeDecodeError:
        return f"<{len(value):,} bytes>"


@click.command()
@click.argument("dataset")
@click.option("--split", help="The split to read.  [default: the first]")
@click.option("--rows", "-n", type=click.IntRange(0), default=10, show_default=True, help="How many.")
@_json
def head(dataset: str, split: str | None, rows: int, as_json: bool) -> None:
    """Print a dataset's first rows."""
    table = headwater.to_arrow(dataset, split, rows)
    found = [{name: _printable(value) for name, value in row.items()} for row in table.to_pylist()]
    if as_json:
        click.echo(json.dumps(found))
    else:
        _say(*("  ".join(f"{name}={str(value)[:60]}" for name, value in row.items()) for row in found))


@click.command()
@click.argument("dataset")
@click.option("--sources", is_flag=True, help="Also check that the input files are still the same.")
@_json
def verify(dataset: str, sources: bool, as_json: bool) -> None:
    """Check each of a dataset's shards against its manifest."""
    faults = headwater.verify(dataset, sources)
    if as_json:
        click.echo(json.dumps({"ok": not faults, "faults": faults}))
    else:
        _say(*[f"{dataset}: {fault}." for fault in faults] or [f"{dataset} is whole."])
    raise SystemExit(int(bool(faults)))


@click.command()
@click.argument("old")
@click.argument("new")
@_json
def diff(old: str, new: str, as_json: bool) -> None:
    """Compare two datasets: inputs, options, rows, types and distributions."""
    found = headwater.diff(old, new)
    if as_json:
        click.echo(json.dumps(found))
        return
    lines = [f"Input {state}: {uri}" for state, uris in found["inputs"].items() for uri in uris]
    for part, label in (("options", "Option"), ("rows", "Rows of"), ("types", "Type of")):
        lines += [f"{label} {name}: {before} -> {after}" for name, (before, after) in found[part].items()]
    lines += [f"Moved by {it['distance']:.3f} in {it['split']}: {it['feature']}" for it in found["moved"]]
    _say(*lines or ["No difference in inputs, options, rows, types or statistics."])


@click.command()
@click.argument("target")
@click.option("--root", required=True, help="An output root or a pipeline root.")
@click.option("--mermaid", is_flag=True, help="Print a Mermaid flowchart.")
@_json
def lineage(target: str, root: str, mermaid: bool, as_json: bool) -> None:
    """Trace a model or a dataset to its sources, or a file or a table to all that it reached."""
    from headwater.inspection.lineage import as_mermaid, as_tree

    found = headwater.lineage(target, root)
    if as_json:
        click.echo(json.dumps(found))
    else:
        _say(*(as_mermaid if mermaid else as_tree)(found))


COMMANDS = [list_datasets, show, head, verify, diff, lineage]
