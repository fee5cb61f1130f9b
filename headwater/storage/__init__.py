"""Files behind one interface, wherever they are kept."""

import os
import re
from collections.abc import Iterator
from functools import cache, lru_cache

import xxhash

from headwater.errors import UsageError
from headwater.storage.base import Entry, Store, Writer
from headwater.storage.files import EntryFile, FetchedEntry
from headwater.storage.local import LocalStore, real
from headwater.storage.memory import MEMORY
from headwater.storage.objects import ObjectStore

__all__ = [
    "Entry",
    "ObjectStore",
    "Store",
    "checksum",
    "fetch",
    "fetch_now",
    "is_inside",
    "join",
    "listing",
    "normalize",
    "open_entry",
    "read_whole",
    "requests_at_once",
    "store_for",
    "upwards",
    "write",
]

_LOCAL = LocalStore()
_TINY_BYTES = 8 << 10
_REMOTE_REQUESTS = 16
_READ_BYTES = 8 << 20
_CREDENTIALS = re.compile(r"^[^/]*[:@]|\?.*(credential|key|password|secret|sig|token)[\w-]*=", re.IGNORECASE)


def _scheme(uri: str) -> str | None:
    match = re.match(r"([A-Za-z][A-Za-z0-9+]*)://", uri)
    return match[1].lower() if match else None


@cache
def _object_store(scheme: str) -> Store:
    if scheme == "memory":
        return MEMORY
    if scheme == "s3":
        from headwater.storage.s3 import S3Store

        return S3Store()
    if scheme == "gs":
        from headwater.storage.gcs import GcsStore

        return GcsStore()
    raise UsageError(f"Cannot open {scheme}:// locations. Give a local path, or an s3:// or gs:// URI.")


def store_for(uri: str) -> Store:
    return _LOCAL if uri[:1] == "/" or not (scheme := _scheme(uri)) else _object_store(scheme)


def requests_at_once(*uris: str) -> int:
    """How many small requests to make side by side. Threads only slow down those to a disk."""
    return _REMOTE_REQUESTS if any(store_for(it).remote for it in uris) else 1


def normalize(location: str | os.PathLike[str]) -> str:
    """The one spelling of a location: an absolute path or a URI, with no slash at its end."""
    text = os.fspath(location).removeprefix("file://")
    if not text:
        raise UsageError("A location cannot be empty. Write . for the current folder.")
    if not (scheme := _scheme(text)):
        return os.path.abspath(os.path.expanduser(text))
    rest = text.partition("://")[2].rstrip("/")
    if _CREDENTIALS.search(rest):
        raise UsageError(
            f"A location cannot hold credentials or a port. Write {scheme}://bucket/path, and set "
            "credentials and endpoints in the environment, as docs/how-to/s3-and-gcs.md describes."
        )
    if not rest or rest.startswith("/"):
        raise UsageError(f"The location names no bucket. Write {scheme}://bucket/path.")
    return f"{scheme}://{rest}"


def join(uri: str, *names: str) -> str:
    return "/".join([uri.rstrip("/"), *names])


def upwards(path: str) -> Iterator[str]:
    """A path and the folders above it, innermost first and without the top one, "/"."""
    while path not in ("", "/"):
        yield path
        path = path.rpartition("/")[0]


def is_inside(uri: str, folder: str) -> bool:
    """Whether `uri` is the folder or lies in it, once links are resolved."""
    return join(real(uri), "").startswith(join(real(folder), ""))


def read_whole(uri: str) -> bytes | None:
    """A small file's bytes, or None if it does not exist."""
    store = store_for(uri)
    entry = store.stat(uri)
    return None if entry is None else store.read(entry, 0, entry.size)


def write(uri: str, data: bytes) -> None:
    store_for(uri).write(uri, data)


def listing(folder: str, depth: int | None = None) -> dict[str, Entry]:
    """A folder's files, by their paths in it."""
    prefix = join(folder, "")
    return {entry.uri.removeprefix(prefix): entry for entry in store_for(prefix).list(prefix, depth)}


def fetch(entry: Entry) -> FetchedEntry:
    """The latest tiny files are kept, since a run that starts again with other types needs them twice."""
    return (_fetch_once if entry.size <= _TINY_BYTES else fetch_now)(entry)


def fetch_now(entry: Entry) -> FetchedEntry:
    data = store_for(entry.uri).read(entry, 0, entry.size)
    fetched = FetchedEntry(entry.uri, entry.size, entry.revision, data)
    fetched.is_private = entry.is_private  # A keyword would double the cost of making it.
    return fetched


_fetch_once = lru_cache(maxsize=1024)(fetch_now)


def open_entry(entry: Entry) -> EntryFile:
    """A seekable, unbuffered file that reads the listed revision or fails."""
    return EntryFile(entry, store_for(entry.uri))


def checksum(entry: Entry, also_to: Writer | None = None) -> str:
    """Reads the whole file, whatever its store says of it."""
    digest, file = xxhash.xxh3_128(), open_entry(entry)
    while data := file.read(_READ_BYTES):
        digest.update(data)
        if also_to:
            also_to.write(data)
    return f"xxh128:{digest.hexdigest()}"
