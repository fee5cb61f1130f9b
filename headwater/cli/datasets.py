"""The commands that look at published datasets."""

import json
import math
from typing import Any

import click

import headwater
from headwater.cli.output import answer, json_option, metadata_option
from headwater.cli.picking import picking


@click.command("list")
@click.argument("root")
@json_option
def list_datasets(root: str, as_json: bool) -> None:
    """List the datasets under an output root or a pipeline root, with their states, tags and pins."""
    from headwater import storage
    from headwater.tools.inspection.catalog import Catalog
    from headwater.tools.inspection.choice import described

    facts = described(headwater.datasets(root))
    lines = [
        f"span {it['date'] or it['span']:<10} {it['state']:<10} {it['created'][:16].replace('T', ' ')} "
        f"{sum(it['rows'].values()):>14,} rows  {it['uri']}"
        + _window(it)
        + "".join(f"  {word}: {', '.join(it[word])}" for word in ("tags", "models") if it[word])
        for it in facts
    ]
    if not lines:
        is_partial = bool(Catalog(storage.normalize(root)).closed)
        lines = [f"{root} holds no datasets{' that you may read' * is_partial}."]
    answer(as_json, facts, lines)


def _window(facts: dict[str, Any]) -> str:
    from headwater.options.ranges import to_date

    first, *others = spans = facts["spans"]
    return (
        f"  window: {len(spans):,} spans from {to_date(first) if facts['date'] else first}" if others else ""
    )


@click.command()
@click.argument("dataset")
@picking("dataset")
@click.option("--croissant", is_flag=True, help="Print its description as Croissant JSON-LD.")
@click.option("--license", metavar="URL", help="With --croissant: the data's licence.")
@click.option(
    "--creator",
    multiple=True,
    metavar="KIND:NAME",
    help="With --croissant: person:NAME or organization:NAME.",
)
@json_option
def show(dataset: str, croissant: bool, license: str | None, creator: tuple[str, ...], as_json: bool) -> None:
    """Describe a dataset. With --json, print its whole manifest."""
    if (license or creator) and not croissant:
        raise click.UsageError("--license and --creator go with --croissant.")
    opened = headwater.open(dataset)
    if croissant:
        click.echo(json.dumps(headwater.croissant(opened, license=license, creator=creator), indent=1))
        return
    if as_json:
        click.echo(json.dumps(opened.facts() | opened.manifest.model_dump(mode="json")))
        return
    from headwater.cli.summary import print_summary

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
@picking("dataset")
@click.option("--split", help="The split to read.  [default: the first]")
@click.option("--rows", "-n", type=click.IntRange(0), default=10, show_default=True, help="How many.")
@json_option
def head(dataset: str, split: str | None, rows: int, as_json: bool) -> None:
    """Print a dataset's first rows."""
    table = headwater.to_arrow(dataset, split, rows)
    found = [{name: _printable(value) for name, value in row.items()} for row in table.to_pylist()]
    lines = ("  ".join(f"{name}={str(value)[:60]}" for name, value in row.items()) for row in found)
    answer(as_json, found, lines)


@click.command()
@click.argument("dataset")
@picking("dataset")
@click.option("--sources", is_flag=True, help="Also check that the input files are still the same.")
@click.option("--leaks", is_flag=True, help="Also look for rows that are in more than one split.")
@click.option("--by", metavar="COLUMN", multiple=True, help="With --leaks: look for these columns' values.")
@json_option
def verify(dataset: str, sources: bool, leaks: bool, by: tuple[str, ...], as_json: bool) -> None:
    """Check a dataset, an export or an archive for damage. In a root, check every dataset and archive."""
    faults, more = headwater.verify(dataset, sources), {}
    if leaks or by:
        from headwater.api import search

        more["leaks"] = found = search.leaks(dataset, by)
        what = f"values of {', '.join(by)}" if by else "different rows"
        told = f"{what} that are in more than one split: {found['keys']:,}, in {found['rows']:,} rows"
        faults += [told] * bool(found["keys"])
    lines = [f"{dataset}: {fault.rstrip('.')}." for fault in faults] or [
        f"{dataset} is whole{', and has no leak' * bool(more)}."
    ]
    answer(as_json, {"ok": not faults, "faults": faults, **more}, lines)
    raise SystemExit(int(bool(faults)))


@click.command()
@click.argument("root")
@click.option("--where", metavar="SQL", required=True, help="The rows to find, such as 'user_id = 7'.")
@json_option
def find(root: str, where: str, as_json: bool) -> None:
    """List the datasets under ROOT that hold certain rows, and the models that used them."""
    from headwater.api import search

    result, lines = search.find(root, where), []
    for it in result["found"]:
        counts = ", ".join(f"{rows:,} in {split}" for split, rows in it["rows"].items() if rows)
        lines.append(f"{it['uri']} (span {it['span']}, {it['state']}): {counts}")
        lines += [f"  {kind}: {uri}" for kind in ("model", "export") for uri in it[f"{kind}s"]]
    unsearched = [f"Not searched: {it['uri']}: {it['reason']}" for it in result["unsearched"]]
    none = f"No {'other ' * bool(unsearched)}dataset holds such a row."
    answer(as_json, result, [*unsearched, *(lines or [none])])


@click.command()
@click.argument("old")
@click.argument("new")
@picking("old", "old-")
@picking("new")
@json_option
def diff(old: str, new: str, as_json: bool) -> None:
    """Compare two datasets: inputs, options, rows, types and distributions."""
    found = headwater.diff(old, new)
    lines = [f"Input {state}: {uri}" for state, uris in found["inputs"].items() for uri in uris]
    for part, label in (("options", "Option"), ("rows", "Rows of"), ("types", "Type of")):
        lines += [f"{label} {name}: {before} -> {after}" for name, (before, after) in found[part].items()]
    lines += [f"Moved by {it['distance']:.3f} in {it['split']}: {it['feature']}" for it in found["moved"]]
    splits = [f"Rows that both hold may be in different splits: {it}." for it in found["split_changes"]]
    same = ["No difference in inputs, options, rows, types or statistics."] * (not lines)
    answer(as_json, found, lines + same + (splits or ["No row that both hold changes split."]))


@click.command()
@click.argument("target")
@picking("target")
@click.option("--root", help="An output root or a pipeline root.  [default: the one that holds TARGET]")
@metadata_option
@click.option("--mermaid", is_flag=True, help="Print a Mermaid flowchart.")
@json_option
def lineage(target: str, root: str | None, metadata: str | None, mermaid: bool, as_json: bool) -> None:
    """Trace a model or a dataset to its sources, or a file or a table to all that it reached."""
    from headwater.tools.inspection.drawing import as_mermaid, as_tree

    found = headwater.lineage(target, root, metadata)
    answer(as_json, found, (as_mermaid if mermaid else as_tree)(found))


@click.command()
@click.argument("dataset")
@picking("dataset")
@click.option("--against", metavar="DATASET", help="What to compare with.  [default: the span before]")
@click.option(
    "--label", metavar="COLUMN", help="Show this column's classes.  [default: the stratified one, or label]"
)
@click.option("--output", "-o", default="report.html", show_default=True, help="The file to write.")
@json_option
def report(dataset: str, against: str | None, label: str | None, output: str, as_json: bool) -> None:
    """Write one self-contained HTML page about a dataset."""
    from headwater import storage
    from headwater.tools.reporting import render, save

    opened = headwater.open(dataset)
    page = render(opened, headwater.open(against) if against else None, label=label)
    save(page, uri := storage.normalize(output), opened)
    answer(as_json, {"uri": uri}, [f"Wrote {uri}"])


COMMANDS = [list_datasets, show, head, verify, find, diff, lineage, report]
