"""Lays out the lineage graph as columns of boxes, from the sources on the left to the models."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from headwater._util.words import counted
from headwater.dataset import Dataset
from headwater.tools.reporting.words import clip, size, tail

_MOST_BOXES, _LETTERS = 4, 30
_WIDTH, _HEIGHT, _GAP_ACROSS, _GAP_DOWN = 260, 72, 96, 12


@dataclass
class Box:
    kind: str
    name: str
    detail: str = ""
    full_name: str = ""
    x: int = 0
    y: int = 0


@dataclass
class Graph:
    columns: list[list[Box]]
    links: list[str]  # SVG paths.
    width: int
    height: int
    box_size: tuple[int, int] = (_WIDTH, _HEIGHT)


def _shown(count: int) -> int:
    return count if count <= _MOST_BOXES else _MOST_BOXES - 1


def _named(kind: str, names: Sequence[str]) -> list[Box]:
    shown = _shown(len(names))
    boxes = [Box(kind, tail(it, _LETTERS), "", it) for it in names[:shown]]
    return boxes + [Box("more", counted(len(names) - shown, f"more {kind}"))] * (len(names) > shown)


def _sources(dataset: Dataset) -> list[list[Box]]:
    inputs, queries = dataset.manifest.inputs, dataset.manifest.queries
    if queries:
        boxes = [
            Box(
                "query", clip(" ".join(it.text.split()), _LETTERS), clip(", ".join(it.ids), _LETTERS), it.text
            )
            for it in queries[:_MOST_BOXES]
        ]
        if len(queries) > _MOST_BOXES:
            boxes[-1] = Box("more", f"{len(queries) - _MOST_BOXES + 1:,} more queries")
        return [_named("table", sorted({table for it in queries for table in it.tables})), boxes]
    boxes = _named("file", [it.uri for it in inputs])
    for index, box in enumerate(boxes):
        files = inputs[index:] if box.kind == "more" else [inputs[index]]
        box.detail = f"{counted(sum(it.rows for it in files), 'row')} · {size(sum(it.size for it in files))}"
        if box.kind == "file":
            box.full_name += f"\n{files[0].fingerprint}"
    return [boxes]


def graph_of(dataset: Dataset, models: Sequence[str]) -> Graph:
    detail = f"span {dataset.span} · {counted(sum(dataset.rows.values()), 'row')}"
    middle = Box("dataset", clip(dataset.id, _LETTERS), detail, dataset.uri)
    sources = _sources(dataset)
    columns = [
        *filter(None, sources),
        [middle],
        _named("model", models) or [Box("none", "No model recorded")],
    ]
    pitch, tallest = _HEIGHT + _GAP_DOWN, max(map(len, columns))
    for across, column in enumerate(columns):
        for down, box in enumerate(column):
            box.x, box.y = across * (_WIDTH + _GAP_ACROSS), (2 * down + tallest - len(column)) * pitch // 2
    reads = {it.text: it.tables for it in dataset.manifest.queries}
    links = [
        f"M{left.x + _WIDTH} {left.y + _HEIGHT // 2}"
        f"c{_GAP_ACROSS // 2} 0 {_GAP_ACROSS // 3} {right.y - left.y} {_GAP_ACROSS - 4} {right.y - left.y}"
        for lefts, rights in pairwise(columns)
        for left in lefts
        for right in rights
        if (left.kind, right.kind) != ("table", "query") or left.full_name in reads[right.full_name]
    ]
    return Graph(columns, links, columns[-1][0].x + _WIDTH, tallest * pitch - _GAP_DOWN)
