"""Finds the files of a table in which no row can pass `where`, from their partitions and their bounds."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import duckdb
import pyarrow as pa

from headwater.options.config import IngestConfig
from headwater.options.expressions import columns_in, connection, enclosed, syntax_tree
from headwater.sources.lake.columns import Column
from headwater.sources.lake.snapshot import DataFile

Node = dict[str, Any]

# The types that an expression sees just as the table's log states them.
_ORDERED = {**dict.fromkeys(("byte", "short", "int", "integer", "long"), pa.int64()), "date": pa.date32()}
_EXACT = {**_ORDERED, "string": pa.large_string(), "boolean": pa.bool_()}
_AT_MOST, _AT_LEAST = "COMPARE_LESSTHANOREQUALTO", "COMPARE_GREATERTHANOREQUALTO"
_INEQUALITIES = (_AT_MOST, _AT_LEAST, "COMPARE_LESSTHAN", "COMPARE_GREATERTHAN")


def cannot_match(
    files: Sequence[DataFile], columns: Sequence[Column], config: IngestConfig, declared: Collection[str]
) -> set[str]:
    """Their URIs. Whatever is in doubt stays, since `where` still judges every row that is read."""
    changed = {*config.rename, *config.rename.values(), *config.types, *config.derive, *declared}
    names = [it.casefold() for it in (*changed, *(it.name for it in columns))]
    known = {it.name.casefold(): it for it in columns if names.count(it.name.casefold()) == 1}
    tree = syntax_tree(f"SELECT {enclosed(config.where or '')}")
    items = tree["statements"][0]["node"]["select_list"]

    def as_sql(node: Node) -> str:
        items[:] = [node]
        text = connection().execute("SELECT json_deserialize_sql(?)", [json.dumps(tree)]).fetchone()[0]
        return text.removeprefix("SELECT ")

    hopeless: set[str] = set()
    for condition in list(_conditions(items[0])):
        read = [known.get(it.casefold()) for it in columns_in(as_sql(condition))]
        own = list(dict.fromkeys(it for it in read if it and it.kind in _EXACT))
        if not read or not all(it in own for it in read):
            continue
        with suppress(duckdb.Error):
            # Writers disagree on whether an empty partition value is a missing one.
            fixed = [it for it in files if all(it.constants.get(key.name, "") != "" for key in own)]
            values = {
                key.name: pa.array([it.constants[key.name] for it in fixed], _EXACT[key.kind]) for key in own
            }
            hopeless |= _failing(as_sql(condition), fixed, values)
        if (key := own[0]).kind in _ORDERED:
            for side in _inequalities(condition, key):
                bounded = {it.uri: (it, ends) for it in files if (ends := it.bounds(key.name))}
                with suppress(duckdb.Error):  # An inequality that fails at both ends fails between them.
                    some = [it for it, _ in bounded.values()]
                    least, most = (
                        _failing(
                            as_sql(side),
                            some,
                            {key.name: pa.array([it[end] for _, it in bounded.values()], _ORDERED[key.kind])},
                        )
                        for end in (0, 1)
                    )
                    hopeless |= least & most
    return hopeless


def _conditions(node: Node) -> Iterator[Node]:
    """Each of these must hold."""
    if node["type"] == "CONJUNCTION_AND":
        for child in node["children"]:
            yield from _conditions(child)
    elif node["type"] == "COMPARE_BETWEEN":
        for kind, end in ((_AT_LEAST, "lower"), (_AT_MOST, "upper")):
            yield {
                "class": "COMPARISON",
                "type": kind,
                "alias": "",
                "left": node["input"],
                "right": node[end],
            }
    else:
        yield node


def _inequalities(node: Node, column: Column) -> list[Node]:
    """What a comparison of the column with a literal demands of it."""
    if node["type"] not in (*_INEQUALITIES, "COMPARE_EQUAL"):
        return []
    sides = {it["class"]: it for it in (node["left"], node["right"])}
    literal = sides["CAST"]["child"] if "CAST" in sides else sides.get("CONSTANT")
    if "COLUMN_REF" not in sides or not literal or literal["class"] != "CONSTANT":
        return []
    if column.kind != "date" and literal["value"]["type"]["id"] == "VARCHAR":
        return []  # An earlier span may have made the column text, which has another order.
    return (
        [node | {"type": it} for it in (_AT_MOST, _AT_LEAST)] if node["type"] == "COMPARE_EQUAL" else [node]
    )


def _failing(sql: str, files: Sequence[DataFile], values: dict[str, pa.Array]) -> set[str]:
    results = connection().from_arrow(pa.table(values)).project(sql).fetchall()
    return {file.uri for file, (passes,) in zip(files, results, strict=True) if not passes}
