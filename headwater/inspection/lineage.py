"""Which sources made which datasets, and which models those trained."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from headwater import storage
from headwater.errors import DataError
from headwater.inspection.catalog import find_datasets

RECORD_NAME, RECORD_VERSION = "lineage.json", 1
_RECORD_PATH = re.compile(rf"[^/]+/lineage/[^/]+/{re.escape(RECORD_NAME)}")


class Node(NamedTuple):
    kind: str  # file, table, query, dataset or model.
    name: str  # A URI, a table's name or a query's text.
    detail: str = ""  # A file's fingerprint, or a dataset's id.


Edge = tuple[Node, Node]


def _edges_of(record: dict[str, Any]) -> Iterator[Edge]:
    dataset = Node("dataset", record["dataset_uri"], record["dataset_id"])
    for file in record["inputs"]:
        yield Node("file", file["uri"], file["fingerprint"]), dataset
    for query in record["queries"]:
        yield (node := Node("query", query["text"], ", ".join(query["ids"]))), dataset
        yield from ((Node("table", table), node) for table in query["tables"])
    for model in record["models"]:
        yield dataset, Node("model", model)


def _records(root: str) -> Iterator[dict[str, Any]]:
    """One for each manifest, and those that LineageLogger left, which outlive their datasets."""
    for dataset in find_datasets(root):
        sources = dataset.manifest.model_dump(include={"inputs", "queries"})
        yield {"dataset_uri": dataset.uri, "dataset_id": dataset.id, "models": [], **sources}
    store, prefix = storage.store_for(root), storage.join(root, "")
    for entry in store.list(prefix, 3):
        if _RECORD_PATH.fullmatch(entry.uri.removeprefix(prefix)):
            try:
                record = json.loads(store.read(entry, 0, entry.size))
                if record["format_version"] > RECORD_VERSION:
                    raise DataError(f"{entry.uri} has a later format. Upgrade Headwater to open it.")
            except (ValueError, KeyError, TypeError) as error:
                raise DataError(f"{entry.uri} is damaged, or is not a lineage record.") from error
            yield record


def trace(target: str, root: str) -> dict[str, Any]:
    """`upstream` and `downstream` trees for each node that `target` names, as a changed file has several."""
    before: dict[Node, dict[Node, None]] = defaultdict(dict)
    after: dict[Node, dict[Node, None]] = defaultdict(dict)
    for record in _records(root):
        for source, product in _edges_of(record):
            before[product][source] = after[source][product] = None

    def tree(node: Node, links: dict[Node, dict[Node, None]], key: str) -> list[dict[str, Any]]:
        return [it._asdict() | {key: tree(it, links, key)} for it in links.get(node, ())]

    names = {target, storage.normalize(target)}
    found = [
        it for it in {**before, **after} if it.name in names or (it.kind, it.detail) == ("dataset", target)
    ]
    if not found:
        raise DataError(f"Nothing under {root} knows {target}. Give a file, a table, a dataset or a model.")
    sides = {"upstream": before, "downstream": after}
    return {
        "nodes": [it._asdict() | {key: tree(it, links, key) for key, links in sides.items()} for it in found]
    }


def _steps(node: dict[str, Any], depth: int = 0) -> Iterator[tuple[int, str, dict[str, Any], dict[str, Any]]]:
    for side in ("upstream", "downstream"):
        for other in node.get(side, ()):
            yield depth + 1, side, node, other
            yield from _steps(other, depth + 1)


def _label(node: dict[str, Any]) -> str:
    return f"{node['kind']} {node['name']}" + (f" ({node['detail']})" if node["detail"] else "")


def as_tree(lineage: dict[str, Any]) -> Iterator[str]:
    for node in lineage["nodes"]:
        yield _label(node)
        for depth, side, _, other in _steps(node):
            yield f"{'  ' * depth}{'<-' if side == 'upstream' else '->'} {_label(other)}"


def as_mermaid(lineage: dict[str, Any]) -> Iterator[str]:
    numbers: dict[str, int] = {}

    def box(node: dict[str, Any]) -> str:
        text = re.sub(r"[^\w ./:(),=-]", lambda it: f"#{ord(it[0])};", _label(node))
        return f'n{numbers.setdefault(text, len(numbers))}["{text}"]'

    yield "flowchart LR"
    for _, side, node, other in (step for top in lineage["nodes"] for step in _steps(top)):
        source, product = (other, node) if side == "upstream" else (node, other)
        yield f"  {box(source)} --> {box(product)}"
