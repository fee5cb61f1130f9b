"""Which sources made which datasets, and which models, exports and archives came of those."""

import re
from collections import defaultdict
from datetime import datetime, timezone
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

import xxhash

from headwater import storage
from headwater.dataset import Dataset, links, tags_and_pins
from headwater.dataset.manifest import TRANSFORMED
from headwater.dataset.tags_and_pins import Mark
from headwater.errors import DataError
from headwater.storage import documents
from headwater.tools.inspection import metadata
from headwater.tools.inspection.catalog import Catalog

if TYPE_CHECKING:
    from headwater.checkpoint import Archive

RECORD_NAME, DELETED, _DELETED_ARCHIVES = "lineage.json", ".lineage/deleted", ".lineage/deleted-archives"
_RECORD_PATH = re.compile(
    rf"([^/]+/lineage/[^/]+|.+/lineage)/{re.escape(RECORD_NAME)}|{re.escape(DELETED)}/[^./]+\.json"
)
_RECORD_KEYS = ("dataset_uri", "dataset_id", "inputs", "queries", "models")
# What is kept of a deleted dataset's manifest. The rest can hold cells, as notes and labels do.
_KEPT = {
    *("format_version", "id", "created", "started", "series", "span", "version", "spans", "config", "rows"),
    *("features", "shards", "skipped", "bare_rows", "rows_read", "rows_set_aside", "statistics", "software"),
    "rules_version",
}
_KEPT_OF_FEATURES = ("name", "kind", "origin", "depth")


class Node(NamedTuple):
    kind: str  # file, table, query, dataset, model, export or archive.
    name: str  # A URI, a table's name or a query's text.
    detail: str = ""  # A file's fingerprint, or a dataset's id.


def _is_transformed(dataset: Dataset | None) -> bool:
    return dataset is not None and dataset.manifest.config.get("format") == TRANSFORMED


def record_of(dataset: Dataset, found: list[Mark]) -> dict[str, Any]:
    """All that lineage needs of a dataset with the marks `found`."""
    return {
        "dataset_uri": dataset.uri,
        "dataset_id": dataset.id,
        **({"parent": dataset.manifest.config["input"]} if _is_transformed(dataset) else {}),
        **dataset.manifest.model_dump(mode="json", include={"inputs", "queries", "snapshot"}),
        "models": [it.name for it in found if it.kind == "model"],
        "released": [it.name for it in found if it.kind == "released"],
        "products": [it._asdict() for it in found if it.kind not in ("model", "released", "tag")],
    }


def _without_cells(manifest: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in manifest.items() if key in _KEPT} | {
        "config": {name: value for name, value in manifest["config"].items() if name != "labels"},
        "features": [{key: it[key] for key in _KEPT_OF_FEATURES} for it in manifest["features"]],
    }


def remember(dataset: Dataset, root: str) -> None:
    """Keeps the lineage of a dataset that is about to be deleted, and its manifest's outline."""
    manifest = _without_cells(dataset.manifest.model_dump(mode="json", include=_KEPT))
    _keep(
        storage.join(root, DELETED),
        record_of(dataset, tags_and_pins.of(dataset.uri)) | {"manifest": manifest},
    )


def forget_cells(catalog: Catalog) -> None:
    """Cuts down the records in which release 0.1.0 kept a deleted dataset's whole manifest."""

    def cut(uri: str) -> None:
        if (record := documents.read(uri, "manifest")) and record["manifest"].keys() - _KEPT:
            documents.write(uri, record | {"manifest": _without_cells(record["manifest"])})

    paths = (it for it in catalog.paths if it.startswith(DELETED) and _RECORD_PATH.fullmatch(it))
    catalog.map(cut, [storage.join(catalog.root, it) for it in paths])


def model_name(given: str) -> str:
    """The one spelling of a model's URI. A registry's name, such as models:/fares/3, is not a path."""
    return given if re.match(r"[A-Za-z][\w+.-]+:(?!//)", given) else storage.normalize(given)


def remember_archive(archive: "Archive", root: str) -> None:
    _keep(
        storage.join(root, _DELETED_ARCHIVES),
        {"uri": archive.uri, "id": archive.id, "source": archive.source},
    )


def _keep(folder: str, record: dict[str, Any]) -> None:
    uri = storage.join(folder, f"{xxhash.xxh3_128_hexdigest(ascii(record).encode())}.json")
    documents.write(uri, record | {"deleted": datetime.now(timezone.utc).isoformat()})


def models_of(dataset: Dataset) -> list[str]:
    """The models that are recorded in a dataset's folder, whether or not they still pin it."""
    return sorted({it.name for it in tags_and_pins.of(dataset.uri) if it.kind in ("model", "released")})


def stored_records(catalog: Catalog) -> list[dict[str, Any]]:
    """Those that LineageLogger and gc left, which outlive their datasets."""
    uris = [storage.join(catalog.root, it) for it in catalog.paths if _RECORD_PATH.fullmatch(it)]
    found = catalog.map(
        lambda uri: catalog.if_allowed(lambda it: documents.read(it, *_RECORD_KEYS), uri), uris
    )
    return list(filter(None, found))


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
                if _is_transformed(catalog.if_allowed(Dataset.find, uri)):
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
        for path in catalog.paths:
            is_record = path.startswith(_DELETED_ARCHIVES) and path.endswith(".json")
            if is_record and (it := documents.read(f"{catalog.root}/{path}", "uri", "source", "deleted")):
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
        if "/transformed_examples" in location and _is_transformed(Dataset.find(location)):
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
