"""Makes statements of a user's query: with its parameters marked, and divided into partitions."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from headwater.errors import UsageError
from headwater.options.config import IngestConfig
from headwater.sources.queries.read_only import check_presto
from headwater.sources.queries.tokens import quoted, split_at_parameters, tokenize

PREPARED_NAME = "headwater"

# Each partition is a query of its own, with its own random numbers and its own clock.
_CLOCKS = {"CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP"}
_UNREPEATABLE_WORDS = {"TABLESAMPLE", *_CLOCKS}
_UNREPEATABLE_FUNCTIONS = {"RAND", "RANDOM", "UUID", "SHUFFLE", "NOW"}


class Statement(NamedTuple):
    text: str
    arguments: tuple[str, ...] = ()  # A literal for each `?` in the text.
    prefix: str = ""  # Such as EXPLAIN, which goes before EXECUTE.

    @property
    def request_body(self) -> str:
        """With arguments, the text travels apart from them, as a prepared statement."""
        execute = f"EXECUTE {PREPARED_NAME} USING {', '.join(self.arguments)}"
        return self.prefix + (execute if self.arguments else self.text)


def _literal(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, float):
        special = "NaN" if math.isnan(value) else repr(value).replace("inf", "Infinity")
        return f"DOUBLE '{special}'"
    return str(value)


def bind(text: str, parameters: Mapping[str, object]) -> Statement:
    pieces, values = split_at_parameters(text, parameters, "presto")
    return Statement("?".join(pieces), tuple(map(_literal, values)))


def _is_unrepeatable(word: str, following: str) -> bool:
    if word in ("LIMIT", "OFFSET"):
        return following[0].isdigit() or following == "@"
    if word == "FETCH":
        return following in ("FIRST", "NEXT")
    return word in _UNREPEATABLE_WORDS or (following == "(" and word.strip("`") in _UNREPEATABLE_FUNCTIONS)


def _check_divisible(text: str, keeps_order: bool) -> None:
    depth = 0
    for word, following in pairwise([*(it.word for it in tokenize(text, "presto")), ";"]):
        if _is_unrepeatable(word, following):
            raise UsageError(
                f"With {word.strip('`')}, each partition could see other rows, so that some are lost or "
                "doubled. Leave out partition_column, store the result in a table first, or give a time "
                "as a parameter."
            )
        depth += (word == "(") - (word == ")")
        if keeps_order and depth <= 0 and (word, following) == ("ORDER", "BY"):
            raise UsageError("Partitions cannot keep the order of ORDER BY. Leave out partition_column.")


def partitions_of(text: str, config: IngestConfig) -> list[Statement]:
    """Statements that give each row of the query once between them."""
    check_presto(text)
    whole = bind(text, config.parameters)
    if not config.partition_column or config.partitions == 1:
        return [whole]
    _check_divisible(text, keeps_order=not config.shuffle)
    column = quoted(config.partition_column)
    number = f"coalesce(crc32(to_utf8(CAST({column} AS varchar))), 0) % {config.partitions}"
    return [
        whole._replace(text=f"SELECT * FROM ({whole.text}\n) WHERE {number} = {index}")
        for index in range(config.partitions)
    ]
