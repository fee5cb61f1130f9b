"""Where a coordinator is, and how to reach it safely."""

import os
from base64 import b64encode
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

from headwater._util.extras import require
from headwater.errors import UsageError
from headwater.options.config import IngestConfig
from headwater.sources.queries.secrets import read_secret, redacted, secret_option


class Endpoint:
    def __init__(self, config: IngestConfig) -> None:
        form = f"Write the input as {config.service}://USER@HOST:PORT/CATALOG/SCHEMA."
        try:
            parts = urlsplit(config.input)
            port = parts.port
        except ValueError:
            raise UsageError(form) from None
        path = [unquote(name) for name in parts.path.split("/") if name]
        if not parts.hostname or len(path) > 2:
            raise UsageError(form)
        user = unquote(parts.username or "headwater")
        # Trino takes the user from a token, and any other name for impersonation. PrestoDB needs a name.
        token_names_user = config.service == "trino" and (config.token_env or config.token_file)
        self.user = None if token_names_user and not parts.username else user
        self.catalog, self.schema = [*path, None, None][:2]
        if not all(name.isascii() and name.isprintable() for name in (user, config.client_name, *path)):
            raise UsageError("The user, catalog, schema and client_name must be printable ASCII.")

        given = secret_option(config)
        tls = bool(given or config.ca_file or port == 443) if config.tls is None else config.tls
        if given and not tls:
            raise UsageError(
                "A password or token is never sent over plain HTTP. Turn tls on, or leave it out."
            )
        if config.ca_file and not os.path.isfile(config.ca_file):
            raise UsageError(f"The ca_file {config.ca_file} is not a local file.")
        self.scheme, self.port = "https" if tls else "http", port or (443 if tls else 8080)
        self.host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        self.url = f"{self.scheme}://{self.host}:{self.port}"
        self._ca_file, self._authorization = config.ca_file, ""
        self._secrets: list[str] = []
        if given:
            secret = read_secret(given, getattr(config, given))
            is_token = given.startswith("token")
            sent = (secret if is_token else b64encode(user.encode() + b":" + secret)).decode()
            self._authorization = f"{'Bearer' if is_token else 'Basic'} {sent}"
            self._secrets = [sent, secret.decode(errors="replace")]

    def open_session(self) -> Any:
        session = require("requests", "presto").Session()
        session.auth = self._authorize  # Even with no secret, or one from ~/.netrc would be sent.
        if self.scheme == "https":
            del session.adapters["http://"]  # Neither a redirect nor a next page may leave TLS.
        if self._ca_file:  # As the session's `verify`, it would lose to REQUESTS_CA_BUNDLE.
            session.request = partial(session.request, verify=self._ca_file)
        return session

    def _authorize(self, request: Any) -> Any:
        if self._authorization:
            request.headers["Authorization"] = self._authorization
        return request

    def redact(self, text: str) -> str:
        """For text from the server, which may echo what it was sent."""
        return redacted(text, self._secrets)
