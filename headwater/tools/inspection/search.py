"""Finds the datasets of a root that hold certain rows."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from headwater._util.extras import require
from headwater.dataset import Dataset, tags_and_pins
from headwater.engine.encode.evidence import ColumnEvidence
from headwater.engine.encode.expressions import Expression, arrow_type, bind, evaluate, table_of
from headwater.errors import HeadwaterError, UsageError
from headwater.loader.contents import read_blocks
from headwater.options.expressions import columns_in
from headwater.tools.inspection.catalog import Catalog
from headwater.tools.inspection.lineage_records import models_of

_UNFINISHED = "It holds the files of a run that has not finished. gc deletes them once its lease has ended."


def find_rows(root: str, where: str) -> dict[str, list[dict[str, Any]]]:
    columns_in(where)
    catalog = Catalog(root)
    unfinished = [uri for uri, files in catalog.unfinished() if files]
    if not (datasets := catalog.with_states()) and not catalog.closed and not unfinished:
        raise UsageError(f"{root} holds no datasets. Give an output root or a pipeline root.")
    spans = {it.uri: it.span for it in catalog.closed_datasets}
    reasons = dict.fromkeys(catalog.closed, "You may not read it.") | dict.fromkeys(unfinished, _UNFINISHED)
    unsearched: list[dict[str, Any]] = [
        {"uri": uri, "span": spans.get(uri), "state": None, "reason": it} for uri, it in reasons.items()
    ]
    found, mistakes = [], []
    for dataset in datasets:
        facts = {"uri": dataset.uri, "span": dataset.span, "state": dataset.state}
        try:
            rows = _count(dataset, where)
        except HeadwaterError as error:  # Such a dataset may hold the rows all the same.
            unsearched.append(facts | {"reason": str(error)})
            mistakes += [error] * isinstance(error, UsageError)
            continue
        if dataset.manifest.rows_set_aside:
            unsearched.append(
                facts | {"reason": "Its rejects.jsonl holds rows as text, which were not searched."}
            )
        if any(rows.values()):
            exports = [it.name for it in tags_and_pins.of(dataset.uri) if it.kind == "export"]
            found.append(facts | {"rows": rows, "models": models_of(dataset), "exports": exports})
    if mistakes and len(mistakes) == len(datasets):
        raise UsageError(f"where: {mistakes[-1]}")
    return {"found": found, "unsearched": unsearched}


def _count(dataset: Dataset, where: str) -> dict[str, int]:
    dataset.require_examples()
    times, types = dataset.manifest.time_types(), {}
    declared = dataset.manifest.config.get("types", {})
    for it in dataset.manifest.features:
        own = "float" if it.kind == "float" else "bool" if declared.get(it.name) == "bool" else it.source_type
        sources = frozenset(own.split(" | "))
        types[it.name] = arrow_type(times.get(it.name, it.kind), ColumnEvidence(0, sources, False, it.depth))
    condition = bind(where, types, is_condition=True)
    try:
        return {split: sum(_matches(dataset, split, condition)) for split in dataset.rows}
    except (require("duckdb", "sql").Error, pa.ArrowException) as error:
        raise UsageError(str(error).splitlines()[0]) from None


def _matches(dataset: Dataset, split: str, condition: Expression) -> Iterator[int]:
    for block in read_blocks(dataset, split, sorted({it.column for it in condition.arguments})):
        arrays = {it.spelling: _typed(block.columns[it.column], it.type) for it in condition.arguments}
        rows = len(next(iter(block.columns.values())))
        yield pc.sum(evaluate([condition], table_of(arrays, rows))[0]).as_py() or 0


def _typed(lists: pa.Array, kind: pa.DataType) -> pa.Array:
    """A stored feature is a list even where the source had one value."""
    if pa.types.is_null(kind):
        return pa.nulls(len(lists))
    if pa.types.is_large_list(kind):
        return lists.cast(kind)
    starts = pc.if_else(pc.greater(pc.list_value_length(lists), 0), lists.offsets[:-1], None)
    values = lists.values.take(starts)
    if pa.types.is_floating(kind):
        return pc.if_else(pc.is_nan(values), None, values)
    return (values.cast(pa.int32()) if pa.types.is_date(kind) else values).cast(kind)
