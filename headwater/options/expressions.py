"""Checks that a SQL expression reads its own row and nothing else, and finds the columns that it names."""

import json
import re
import threading
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from headwater._util.extras import require
from headwater.errors import UsageError, suggest

MAX_CHARACTERS = 20_000
# DuckDB then fetches and loads no extension, and takes no Python variable for a table.
SELF_CONTAINED = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_SETTINGS = {
    **SELF_CONTAINED,
    "enable_external_access": False,
    "ieee_floating_point_ops": False,  # So a division by zero gives a missing value, and not infinity.
    "threads": 1,
    "memory_limit": "512MB",
    "temp_directory": "",
}
_PARTS = {"CONSTANT", "COMPARISON", "CONJUNCTION", "OPERATOR", "CASE", "CAST", "BETWEEN", "COLLATE"}
# DuckDB calls these consistent, but they read the clock, the session or its own build.
_READS_MORE = re.compile(
    r"current_\w+|age|version|getenv|getvariable|hash|vector_type|alias|json_(de)?serialize\w+"
)
_CLOCKS = re.compile(r"current_\w+|localtime(stamp)?")  # These need no brackets, and so parse as columns.
_ROW_MACROS = re.compile(
    r"(list|array|md5)_\w+|map_contains\w+|nullif|split_part|date_add|fdiv|fmod|round_even|json"
)
_threads = threading.local()


def connection() -> Any:
    """This thread's own. It can reach no file, network or extension, and its time zone is UTC."""
    if not hasattr(_threads, "connection"):
        opened = require("duckdb", "sql").connect(config=_SETTINGS)
        opened.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'; SET lock_configuration = true")
        _threads.connection = opened
    return _threads.connection


def enclosed(expression: str) -> str:
    return f"({expression}\n)"  # It may end in a comment.


@cache
def _functions() -> dict[str, bool]:
    """Each function's name, and whether its result depends on its arguments alone."""
    listed = "SELECT function_name, function_type, stability FROM duckdb_functions()"
    known: dict[str, bool] = {}
    for name, kind, stability in connection().execute(listed).fetchall():
        if kind in ("scalar", "macro", "aggregate"):
            is_pure = (kind, stability) == ("scalar", "CONSISTENT") or (
                kind == "macro" and _ROW_MACROS.fullmatch(name)
            )
            known[name] = known.get(name, True) and bool(is_pure) and not _READS_MORE.fullmatch(name)
    return known


def syntax_tree(select: str) -> Any:
    return json.loads(connection().execute("SELECT json_serialize_sql(?)", [select]).fetchone()[0])


def _parsed(select: str) -> Any:
    if (tree := syntax_tree(select))["error"]:
        raise UsageError(
            f"{tree['error_message']}. If a column's name is a SQL word, put it in double quotes."
        )
    return tree["statements"]


@lru_cache(maxsize=256)
def columns_in(expression: str) -> tuple[str, ...]:
    """The names as the expression spells them. Anything but one expression over one row is refused."""
    if len(expression) > MAX_CHARACTERS:
        raise UsageError(f"An expression may have {MAX_CHARACTERS:,} characters at most.")
    try:
        # Text that parses both bare and in brackets cannot break out of them.
        (bare, *more), (whole, *_) = (
            _parsed(f"SELECT {expression}"),
            _parsed(f"SELECT {enclosed(expression)}"),
        )
        items = whole["node"].get("select_list", [])
        if more or len(items) != 1 or len(bare["node"].get("select_list", [])) != 1:
            raise UsageError("Give one expression, such as fare > 0.")
        return tuple(dict.fromkeys(_columns(items[0], frozenset())))
    except RecursionError:
        raise UsageError("The expression is nested too deeply. Derive its parts one by one.") from None


def _columns(node: Any, parameters: frozenset[str]) -> Iterator[str]:
    kind = node.get("class") if isinstance(node, dict) else None
    if kind == "COLUMN_REF":
        name = ".".join(node["column_names"])
        if _CLOCKS.fullmatch(name.lower()):
            raise UsageError(
                f"{name} reads the clock or the session, so a rerun would differ. Write its value."
            )
        if node["column_names"][0].lower() not in parameters:
            if len(node["column_names"]) > 1:
                raise UsageError(f'Write a nested column in double quotes: "{name}".')
            yield name
        return
    if kind == "LAMBDA":
        names = (name.lower() for name in _columns(node["lhs"], frozenset()))
        yield from _columns(node["expr"], parameters.union(names))
        return
    if kind == "FUNCTION":
        _check_function(node["function_name"].lower(), node["schema"])
    elif kind and kind not in _PARTS:
        raise UsageError(
            f"An expression reads only its own row, so it cannot hold a {kind.lower().replace('_', ' ')}."
        )
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _columns(child, parameters)


def _check_function(name: str, schema: str) -> None:
    known = _functions()
    if schema not in ("", "main"):
        raise UsageError(f"Write {name}({schema}) in place of {schema}.{name}().")
    if name not in known:
        hint = suggest(name, (it for it in known if known[it]), "DuckDB's manual lists them.")
        raise UsageError(f"There is no function {name} for one row. {hint}")
    if not known[name]:
        raise UsageError(
            f"{name} reads other rows, the clock, the session or chance, and not just its own row."
        )
