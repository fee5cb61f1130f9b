"""TFX's span placeholders in a query. A span is a day, counted from 1970 in UTC."""

import re

from headwater.errors import UsageError
from headwater.options.config import IngestConfig
from headwater.options.ranges import span_range, to_date
from headwater.sources.queries.base import Query

_PLACEHOLDER = re.compile(r"@span_(begin_timestamp|end_timestamp|yyyymmdd_utc)\b")
_LAST_SPAN, _DAY = 2_932_896, 86_400  # The last day of 9999.


def _texts(config: IngestConfig) -> dict[str | None, str]:
    return {None: config.query} if config.query else dict(config.input_split.items())


def wanted_spans(config: IngestConfig) -> range:
    has_placeholder = any(map(_PLACEHOLDER.search, _texts(config).values()))
    if config.backfill:
        first, last = span_range(config.backfill)
        if not has_placeholder or config.backfill.startswith("..") or last == float("inf"):
            raise UsageError("A query's backfill needs a first and a last span, and a @span_ placeholder.")
    elif has_placeholder and config.span is None:
        raise UsageError(
            "The query has a @span_ placeholder, so give a span, such as 2024-01-31, or a backfill."
        )
    else:
        first = last = config.span or 0
    if has_placeholder and last > _LAST_SPAN:
        raise UsageError(
            f"The span {last} is not a day. Give a date such as 2024-01-31, or its day count since 1970."
        )
    return range(first, int(last) + 1)


def queries_for(config: IngestConfig, span: int) -> tuple[Query, ...]:
    def fill(match: re.Match[str]) -> str:
        if match[1] == "yyyymmdd_utc":
            return f"'{to_date(span):%Y%m%d}'"
        return str((span + (match[1] == "end_timestamp")) * _DAY)

    return tuple(Query(split, _PLACEHOLDER.sub(fill, text)) for split, text in _texts(config).items())
