"""Makes one statement that only reads of a user's query, with its parameters filled in."""

import math
from collections.abc import Mapping
from itertools import dropwhile

from headwater.errors import UsageError
from headwater.sources.queries.read_only import refusal
from headwater.sources.queries.tokens import Dialect, split_at_parameters, tokenize

_READS = ("SELECT", "WITH", "VALUES", "TABLE", "FROM", "PIVOT", "UNPIVOT")


def statement(text: str, parameters: Mapping[str, object], dialect: Dialect) -> str:
    """Values become literals, since PostgreSQL's driver holds the whole result of a prepared statement."""
    words = list(dropwhile(";".__eq__, reversed([it.word for it in tokenize(text, dialect)])))[::-1]
    if ";" in words or not words:
        raise UsageError("Give exactly one statement as the query. Nothing was run.")
    if (first := next(dropwhile("(".__eq__, words), "(")) not in _READS:
        raise refusal(first)
    (start, *pieces), values = split_at_parameters(text, parameters, dialect)
    return start + "".join(
        f"({literal(it, dialect)}){piece}" for it, piece in zip(values, pieces, strict=True)
    )


def literal(value: object, dialect: Dialect) -> str:
    if isinstance(value, str):
        if "\0" in value:
            raise UsageError("A parameter cannot hold a NUL character.")
        text = value.replace("'", "''")
        # With E, a backslash means the same under every setting of the server.
        return "E'" + text.replace("\\", "\\\\") + "'" if dialect == "postgres" else f"'{text}'"
    if isinstance(value, float) and dialect != "sqlite":
        return f"CAST('{value!r}' AS DOUBLE PRECISION)"
    if isinstance(value, float) and not math.isfinite(value):
        return "NULL" if math.isnan(value) else f"{'-' * (value < 0)}9e999"
    return "NULL" if value is None else str(value)
