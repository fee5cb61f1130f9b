"""The fingerprints of local files, kept in the user's cache so that an unchanged file is hashed once."""

import os
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from headwater._util.resources import cache_folder

LEAST_BYTES = 256 << 10  # A smaller file is hashed faster than it is looked up.
# A second edit within one tick of a file system's clock would leave the times as they are.
SETTLING_SECONDS = 3
_MOST_KEPT = 1_000_000


def key_of(status: os.stat_result) -> str | None:
    """Unlike the modification time, the change time cannot be set back, so no edit keeps the key."""
    if not status.st_ino or time.time() - status.st_ctime < SETTLING_SECONDS:
        return None
    return f"{status.st_dev}:{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def recall(key: str | None) -> str | None:
    found = key and _ask(("SELECT fingerprint FROM files WHERE key = ?", key))
    return found[0] if found else None


def remember(key: str | None, fingerprint: str) -> str:
    if key:
        _ask(
            ("REPLACE INTO files VALUES (?, ?)", key, fingerprint),
            ("DELETE FROM files WHERE rowid <= last_insert_rowid() - ?", _MOST_KEPT),
        )
    return fingerprint


def fingerprint(status: os.stat_result, compute: Callable[[], str]) -> str:
    return recall(key := key_of(status)) or remember(key, compute())


def _ask(*statements: tuple[Any, ...]) -> Any:
    """The last statement's first row. A cache that cannot be used only costs time."""
    import sqlite3

    folder = cache_folder()
    path = os.path.join(folder, "fingerprints-1.sqlite")
    with suppress(OSError):
        os.makedirs(folder, 0o700, exist_ok=True)
        try:
            with closing(sqlite3.connect(path, timeout=0.2)) as database, database:
                database.execute("PRAGMA synchronous = OFF")
                database.execute("CREATE TABLE IF NOT EXISTS files (key TEXT PRIMARY KEY, fingerprint TEXT)")
                return [database.execute(text, values).fetchone() for text, *values in statements][-1]
        except sqlite3.OperationalError:  # It is busy, or read-only.
            pass
        except sqlite3.DatabaseError:
            os.remove(path)
    return None
