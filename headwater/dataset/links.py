"""Symbolic links in a root on local disk. Whatever one of them leads to is in use."""

import os
from collections.abc import Iterator
from contextlib import suppress

from headwater import storage
from headwater.storage.local import reporting


def resolved(uri: str) -> str:
    """What a link finally leads to. Anything else keeps its spelling."""
    return os.path.realpath(uri) if uri.startswith("/") and os.path.islink(uri) else uri


def _links(folder: str, deep: bool, closed: list[str]) -> Iterator[str]:
    with reporting("list", folder), suppress(FileNotFoundError, NotADirectoryError):
        for child in list(os.scandir(folder)):
            if child.is_symlink():
                yield child.path
            elif deep and child.is_dir():
                if os.access(child.path, os.R_OK | os.X_OK):
                    yield from _links(child.path, deep, closed)
                elif os.path.isdir(child.path):  # Or it went just now.
                    closed.append(child.path)


class Links:
    """The links in a root as they are now: in all its folders or, unless `deep`, only in the top one."""

    def __init__(self, root: str, deep: bool = True) -> None:
        self.closed: list[str] = []  # The folders that this user may not look into.
        found = [] if storage.store_for(root).remote else sorted(_links(root, deep, self.closed))
        around_root = {*storage.upwards(os.path.realpath(root))} if found else set()
        targets = {os.path.realpath(it): it for it in found}
        self._targets = {path: link for path, link in targets.items() if path not in around_root}
        self._holders = {it: link for path, link in self._targets.items() for it in storage.upwards(path)}

    def to(self, uri: str) -> str | None:
        """A link that leads to `uri`, into it, or to a folder of the root that holds it."""
        if not self._targets:
            return None
        path = os.path.realpath(uri)
        return self._holders.get(path) or next(
            filter(None, map(self._targets.get, storage.upwards(path))), None
        )
