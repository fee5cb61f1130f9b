"""The options of every query service."""

import json
from datetime import date, datetime
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from headwater.options.declaration import Positive, Text, option
from headwater.settings import Location, Settings

connection_option = partial(option, changes_id=False)  # How a service is reached does not change its answer.


def _storable(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(" ")
    return str(value) if isinstance(value, date) else value


def _json_or_text(text: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return text if isinstance(value, list | dict) else value


Parameter = Annotated[bool | int | float | str | None, BeforeValidator(_storable)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class QueryOptions(Settings):
    """Queries."""

    query: Text | None = option(None, "SQL", "The query, where the input is a query service.")
    parameters: dict[Variable, Parameter] = option(
        {},
        "NAME:VALUE",
        "A value to bind to @NAME in the query. A flag takes JSON, or else text.",
        from_flag=_json_or_text,
    )
    max_attempts: Positive = connection_option(
        5, "N", "The tries for each request, or for a database's whole query."
    )
    request_timeout: float = connection_option(60.0, "SECONDS", "The wait for each request.", gt=0)


class LoginOptions(Settings):
    """Presto, Trino and PostgreSQL."""

    password_env: Variable | None = connection_option(
        None, "NAME", "The environment variable that holds the password."
    )
    password_file: Location | None = connection_option(None, "FILE", "The file that holds the password.")
    tls: bool | None = connection_option(
        None,
        "",
        "Use TLS, and check the server's certificate.",
        shown_default="with ca_file; for Presto and Trino also with a secret or port 443",
    )
    ca_file: Location | None = connection_option(None, "FILE", "The certificates to trust.")
