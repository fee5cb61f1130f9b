"""SQL as words, with strings, quoted names and comments told apart by sqlglot's tokenizer."""

import re
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from headwater._util.extras import require
from headwater.errors import UsageError

Dialect = Literal["bigquery", "presto", "postgres", "sqlite", "duckdb"]  # Trino is written as Presto is.


class Token(NamedTuple):
    word: str  # In capitals, after a ` if it was a quoted name. A string is a ' and then its value.
    start: int
    stop: int


@cache
def _tokenizer_class(dialect: Dialect) -> Any:
    extra = dialect if dialect in ("bigquery", "presto") else "databases"
    stock = require("sqlglot", extra).Dialect.get_or_raise(dialect).tokenizer_class
    # Stock joins words such as ORDER BY, and takes all that follows LOOP or EXPLAIN for one string.
    # The prefix of a hex or Unicode literal stays a word, since its text is not its value.
    plain: dict[str, Any] = {"KEYWORDS": {}, "COMMANDS": set(), "HEX_STRINGS": [], "UNICODE_STRINGS": []}
    return type("WordTokenizer", (stock,), plain)


def _word(token: Any) -> str:
    kind = token.token_type.name
    if kind.endswith("STRING"):
        return f"'{token.text}"
    return f"`{token.text.upper()}" if kind == "IDENTIFIER" else token.text.upper()


def tokenize(text: str, dialect: Dialect, is_fragment: bool = False) -> list[Token]:
    """A fragment is the start of a longer text, so its last statement may end within a string."""
    tokenizer = _tokenizer_class(dialect)(dialect)
    try:
        tokenizer.tokenize(text.replace("{#", "[#"))  # Only sqlglot takes {# for the start of a comment.
    except require("sqlglot.errors", dialect).TokenError:
        stop = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        if not is_fragment or ";" in text[stop:]:
            line = text.count("\n", 0, len(text) - len(text[stop:].lstrip())) + 1
            raise UsageError(
                f"A string, a quoted name or a comment is never closed, from line {line} of "
                f"{'the text of an EXECUTE IMMEDIATE' if is_fragment else 'the query'} on. Close it."
            ) from None
    return [Token(_word(it), it.start, it.end + 1) for it in tokenizer.tokens]


def split_at_parameters(
    text: str, parameters: Mapping[str, object], dialect: Dialect
) -> tuple[list[str], list[object]]:
    """The text around each @name, without a last semicolon, and the value of each."""
    tokens = tokenize(text, dialect)
    last = next((it.stop for it in reversed(tokens) if it.word != ";"), 0)
    pieces, values, end = [], [], 0
    for mark, token in pairwise(tokens):
        name = text[token.start : token.stop]
        if mark.word != "@" or mark.stop != token.start or not re.match(r"[^\W\d]", name):
            continue
        if name in parameters:
            pieces.append(text[end : mark.start])
            values.append(parameters[name])
            end = token.stop
        elif dialect == "presto" or not text.endswith(("<", "@", "^"), 0, mark.start):  # As in tags<@wanted.
            raise UsageError(f"The query uses @{name}, so give {name} a value in parameters.")
    return [*pieces, text[end:last]], values


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
