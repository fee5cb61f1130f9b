"""Which sources made which datasets, and which models, exports and archives came of those."""

from collections import defaultdict
from importlib.util import find_spec
from typing import Any, NamedTuple

from headwater import storage
from headwater.dataset import Dataset, links, tags_and_pins
from headwater.errors import DataError
from headwater.tools.inspection import metadata
from headwater.tools.inspection.catalog import Catalog
from headwater.tools.inspection.lineage_records import (
    deleted_archives,
    is_transformed,
    record_of,
    stored_records,
)


class Node(NamedTuple):
    kind: str  # file, table, query, dataset, model, export or archive.
    name: str  # A URI, a table's name or a query's text.
    detail: str = ""  # A file's fingerprint, or a dataset's id.


class Graph:
    def __init__(self, catalog: Catalog, connection: Any) -> None:
        self._catalog = catalog
        self._before: dict[Node, dict[Node, None]] = defaultdict(dict)
        self._after: dict[Node, dict[Node, None]] = defaultdict(dict)
        self._facts: dict[Node, dict[str, Any]] = defaultdict(dict)
        self._datasets: dict[str, Node] = {}
        self._released: set[frozenset[Node]] = set()
        for record in stored_records(catalog):
            self._facts[self._add(record)] |= {"deleted": record["deleted"]} if "deleted" in record else {}
        for record in catalog.map(lambda it: record_of(it, tags_and_pins.of(it.uri)), catalog.datasets):
            self._facts[self._add(record)].pop("deleted", None)  # It was made again.
        self._add_archives(catalog)
        if connection is None and (file := metadata.default_file(catalog.root)) and find_spec("ml_metadata"):
            connection = file
        self.has_metadata = connection is not None
        if connection is not None:
            store = metadata.Metadata(connection)
            for uri, model in (trainings := store.trainings()):
                self._link(self._dataset_at(uri), Node("model", model))
            for uri, model in sorted({*store.trainings(derived=True)} - {*trainings}):
                if is_transformed(catalog.if_allowed(Dataset.find, uri)):
                    self._link(self._dataset_at(uri), Node("model", model))

    def _dataset_at(self, uri: str) -> Node:
        if uri not in self._datasets and (elsewhere := self._catalog.if_allowed(Dataset.find, uri)):
            self._add(record_of(elsewhere, []))
        return self._datasets.setdefault(uri, Node("dataset", uri))

    def _link(self, source: Node, product: Node) -> None:
        self._before[product][source] = self._after[source][product] = None

    def _add(self, record: dict[str, Any]) -> Node:
        dataset = Node("dataset", record["dataset_uri"], record["dataset_id"])
        self._datasets[dataset.name] = dataset
        self._before.setdefault(dataset, {})
        if parent := record.get("parent"):
            self._link(self._dataset_at(parent), dataset)
        if snapshot := record.get("snapshot"):
            self._link(Node("table", snapshot["table"], snapshot["id"]), dataset)
        for file in () if parent or snapshot else record["inputs"]:
            self._link(node := Node("file", file["uri"], file["fingerprint"]), dataset)
            if file.get("dvc"):
                self._facts[node]["dvc"] = file["dvc"]
        for query in record["queries"]:
            self._link(node := Node("query", query["text"], ", ".join(query["ids"])), dataset)
            for table in query["tables"]:
                self._link(Node("table", table), node)
        for model in record["models"]:
            self._link(dataset, Node("model", model))
        for model in sorted({*record.get("released", ())} - {*record["models"]}):
            self._link(dataset, node := Node("model", model))
            self._released.add(frozenset((dataset, node)))
        for it in record.get("products", ()):
            self._link(Node("model", it["model"]) if it["model"] else dataset, Node(it["kind"], it["name"]))
        return dataset

    def _add_archives(self, catalog: Catalog) -> None:
        for it in deleted_archives(catalog):
            self._link(Node("model", it["source"]), node := Node("archive", it["uri"]))
            self._facts[node]["deleted"] = it["deleted"]
        for archive in catalog.archives:
            self._link(Node("model", archive.source), node := Node("archive", archive.uri))
            self._facts.pop(node, None)

    def _tree(self, node: Node, *sides: str) -> dict[str, Any]:
        edges = {"upstream": self._before, "downstream": self._after}

        def branch(other: Node, side: str) -> dict[str, Any]:
            is_released = frozenset((node, other)) in self._released
            return self._tree(other, side) | ({"pin": "released"} if is_released else {})

        branches = {side: [branch(it, side) for it in edges[side].get(node, ())] for side in sides}
        return node._asdict() | self._facts.get(node, {}) | branches

    def around(self, target: str) -> list[dict[str, Any]]:
        """Both trees for each node that `target` names, as a file that changed has several."""
        names = {target, location := storage.normalize(target), links.resolved(location)}
        if "/transformed_examples" in location and is_transformed(Dataset.find(location)):
            self._dataset_at(location)  # No catalog lists these, and no model may have come of it yet.
        return [
            self._tree(it, "upstream", "downstream")
            for it in {**self._before, **self._after}
            if it.name in names or (it.kind, it.detail) == ("dataset", target)
        ]


def trace(target: str, root: str, connection: Any = None) -> dict[str, Any]:
    graph = Graph(catalog := Catalog(root), connection)
    catalog.warn_of_closed()
    if nodes := graph.around(target):
        return {"nodes": nodes}
    if graph.has_metadata:
        hint = ""
    elif metadata.default_file(root):
        hint = f" Its {metadata.FILE_NAME} was not read: install headwater[tfx], which --metadata needs too."
    else:
        hint = (
            " No ML Metadata was found there. For a model that TFX trained, name the store with --metadata."
        )
    raise DataError(
        f"Nothing under {root} knows {target}. Give a file, a table, a dataset or a model, "
        f"and with --root the output root or pipeline root to look in.{hint}"
    )
