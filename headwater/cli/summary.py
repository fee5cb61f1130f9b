"""The closing summary of a dataset, for people."""

from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from headwater._util.terminal import defused, print_lines
from headwater._util.words import counted, megabytes
from headwater.dataset import Dataset
from headwater.dataset.manifest import Feature
from headwater.dataset.remarks import remarks, row_account
from headwater.dataset.segments import segment_lines

_MOST_FEATURES = 40
_CELLS = {"int64": "whole numbers", "float": "numbers", "bytes": "text", None: "blank"}


def plain(text: str) -> Text:
    """Users' text, with neither markup nor control characters taking effect."""
    return Text(defused(text))


def _table(*headings: str, numbers: int = 0) -> Table:
    table = Table(box=None, header_style="bold", pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index >= len(headings) - numbers else "left")
    return table


def _source(feature: Feature) -> str:
    """CSV and JSON have no types of their own, so this says what their cells held."""
    if feature.source_type != "text":
        return feature.source_type
    return f"{feature.time_type}s" if feature.time_type else _CELLS[None if feature.blank else feature.kind]


def print_preview(facts: dict[str, Any]) -> None:
    version = "" if facts["version"] is None else f", version {facts['version']}"
    files, size = counted(len(facts["inputs"]), "file"), counted(facts["bytes"], "byte")
    lines = [f"Span {facts['span']}{version}: {files}, {size}"]
    if facts["queries"]:
        lines = [f"Span {facts['span']}"]
        lines += [
            f"  {name}: {value}"
            for query in facts["queries"]
            for name, value in query.items()
            if value is not None
        ]
    for file in facts["inputs"]:
        lines.append(f"  {file['uri']}  {file['size']:,}" + (f"  ({file['split']})" if file["split"] else ""))
    lines += [f"  skipped: {uri}" for uri in facts["skipped"]]
    lines += [f"  Already published, and would be reused: {facts['uri']}"] * facts["reused"]
    print_lines(lines)


def print_summary(dataset: Dataset, verb: str | None = None) -> None:
    console, manifest = Console(highlight=False), dataset.manifest
    version = "" if dataset.version is None else f", version {dataset.version}"
    verb = verb or ("Reused" if dataset.reused else "Wrote")
    console.print(f"[bold green]{verb}[/] dataset {dataset.id} (span {dataset.span}{version})\n")

    splits = _table("Split", "Rows", "Shards", "MB", numbers=3)
    for name, rows in dataset.rows.items():
        sizes = [shard.size for shard in manifest.shards if shard.split == name]
        splits.add_row(name, f"{rows:,}", str(len(sizes)), megabytes(sum(sizes)))
    features = _table("Feature", "Type", "Source", "Missing", numbers=1)
    for feature in manifest.features[:_MOST_FEATURES]:
        origin = "" if feature.origin == "inferred" else f" ({feature.origin})"
        missing = "" if feature.missing is None else f"{feature.missing:,}"
        features.add_row(
            plain(feature.name), (feature.kind or "no values") + origin, plain(_source(feature)), missing
        )
    if len(manifest.features) > _MOST_FEATURES:
        features.add_row(f"... and {len(manifest.features) - _MOST_FEATURES:,} more")
    console.print(splits, "", features, "", sep="\n")
    segments = [] if dataset.reused else segment_lines(manifest)
    for line in filter(
        None, [*segments, row_account(manifest), *remarks(manifest), f"Output: {dataset.uri}"]
    ):
        console.print(plain(line), soft_wrap=True)
