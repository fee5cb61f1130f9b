"""The small, versioned JSON files that lie around datasets. docs/reference/stored-formats.md lists them."""

import json
from typing import Any

from headwater import storage
from headwater.errors import DataError, refuse_later_format
from headwater.storage.base import settled

_VERSION = 1


def to_bytes(content: dict[str, Any]) -> bytes:
    return json.dumps({"format_version": _VERSION, **content}).encode()


def write(uri: str, content: dict[str, Any], durable: bool = True) -> None:
    store = storage.store_for(uri)
    (store.write if durable else store.write_scratch)(uri, to_bytes(content))


def read(uri: str, *keys: str) -> dict[str, Any] | None:
    """None if there is no such file. It is damaged unless it has all of `keys`."""
    if (data := settled(uri, lambda: storage.read_whole(uri))) is None:
        return None
    try:
        content = json.loads(data)
        refuse_later_format(uri, content["format_version"], _VERSION)
        return content | {key: content[key] for key in keys}
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(f"{uri} is damaged, or Headwater did not write it. Restore or remove it.") from error
