"""Reads a password or token where the query runs, and keeps it out of messages."""

import os
import re
from collections.abc import Iterable

from headwater import storage
from headwater.errors import UsageError
from headwater.options.config import IngestConfig

_OPTIONS = ("password_env", "password_file", "token_env", "token_file")


def read_secret(option: str, place: str) -> bytes:
    # The place is not shown, in case the secret itself was given by mistake.
    if option.endswith("_env"):
        secret = os.fsencode(os.environ.get(place, ""))
    else:
        secret = storage.read_whole(storage.normalize(place)) or b""
    if not (secret := secret.rstrip(b"\r\n")):
        what = "variable" if option.endswith("_env") else "file"
        raise UsageError(f"The {what} that {option} names is missing or empty where the query runs.")
    if option.startswith("token") and not re.fullmatch(rb"[!-~]+", secret):
        raise UsageError(f"The token from {option} must be one word of ASCII characters.")
    return secret


def secret_option(config: IngestConfig) -> str | None:
    """The one option that says where the secret is, if any does."""
    if len(given := [it for it in _OPTIONS if getattr(config, it)]) > 1:
        raise UsageError(f"Give only one of {' and '.join(given)}.")
    return given[0] if given else None


def redacted(text: str, secrets: Iterable[str]) -> str:
    for secret in filter(None, secrets):
        text = text.replace(secret, "***")
    return text
