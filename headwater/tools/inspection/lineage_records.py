"""What is recorded of a dataset's or an archive's lineage, in a form that outlives it."""

import re
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

import xxhash

from headwater import storage
from headwater.dataset import Dataset, tags_and_pins
from headwater.dataset.manifest import TRANSFORMED
from headwater.dataset.tags_and_pins import Mark
from headwater.storage import documents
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


def is_transformed(dataset: Dataset | None) -> bool:
    return dataset is not None and dataset.manifest.config.get("format") == TRANSFORMED


def record_of(dataset: Dataset, found: list[Mark]) -> dict[str, Any]:
    """All that lineage needs of a dataset with the marks `found`."""
    return {
        "dataset_uri": dataset.uri,
        "dataset_id": dataset.id,
        **({"parent": dataset.manifest.config["input"]} if is_transformed(dataset) else {}),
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


def deleted_archives(catalog: Catalog) -> list[dict[str, Any]]:
    paths = (it for it in catalog.paths if it.startswith(_DELETED_ARCHIVES) and it.endswith(".json"))
    found = (documents.read(f"{catalog.root}/{it}", "uri", "source", "deleted") for it in paths)
    return list(filter(None, found))
