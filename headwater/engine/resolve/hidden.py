"""Tells data from the files that tools leave beside it."""

import re
from collections.abc import Sequence
from functools import cached_property

from headwater.options.patterns import Pattern
from headwater.sources import formats

PARTITION_FOLDER = re.compile(r"[^=]+=.*")
_NEVER_DATA = re.compile(
    r"(readme(\.\w+)?|thumbs\.db|desktop\.ini|lock\.mdb|.*(mdb-lock|_\$folder\$|\.dvc)|~\$.*"
    r"|dvc\.(lock|yaml)|)",
    re.IGNORECASE,
)
# With a slash at each end and in small letters, every path that may be hidden has one of these.
_SIGNS = ("/.", "/_", "//", "/readme", "/thumbs.db", "/desktop.ini", "mdb", "$", "dvc")
_BOOKKEEPING = re.compile(
    r"_+(success|failure|failed|done|started|committed|temporary|te?mp|staging|copying|impala|logs?"
    r"|(common_|spark_)?meta(data)?|manifests?|schemas?|stat(istic)?s|summary|index|last_checkpoint"
    r"|checkpoints?|config|info|annotations|classes)(?![a-z])",
    re.IGNORECASE,
)
# Cameras name a photo so when it is in Adobe RGB.
_PHOTO = re.compile(r"_[A-Z0-9_]{3}\d{4}.*\.(jpe?g|tiff?)", re.IGNORECASE)


def _kind(path: str) -> str:
    _, dot, suffix = path.rpartition("/")[2].lower().rpartition(".")
    return formats.format_of(path) or (f".{suffix}" if dot else "")


class Hidden:
    """Judges the `paths` that a pattern matched, or all of a folder's."""

    def __init__(self, paths: Sequence[str], pattern: Pattern | None, format_name: str | None) -> None:
        self._paths, self._pattern, self._format = paths, pattern, format_name

    def among(self, paths: Sequence[str]) -> set[str]:
        """Searches all the paths at once, since few folders have any that needs a closer look."""
        text = f"/{'/ /'.join(paths)}/".lower()
        return {
            path
            for sign in _SIGNS
            if sign in text
            for path in paths
            if sign in f"/{path}/".lower() and self._is_hidden(path)
        }

    def _is_hidden(self, path: str) -> bool:
        *folders, name = path.split("/")
        odd = list(filter(_is_hidden_folder, folders))
        if name.startswith(".") or _NEVER_DATA.fullmatch(name) or not self._is_data(name):
            odd.append(name)
        return not all(map(self._is_asked_for, odd))

    def has_folder(self, path: str) -> bool:
        names = path.split("/")
        odd = [name for name in names if _is_hidden_folder(name) or _NEVER_DATA.fullmatch(name)]
        return not all(map(self._is_asked_for, odd))

    def _is_asked_for(self, name: str) -> bool:
        return self._pattern is not None and self._pattern.spells_out(name)

    def _is_data(self, name: str) -> bool:
        """A name with a leading underscore is data if it is of the same kind as the other data."""
        if not name.startswith("_") or _PHOTO.fullmatch(name):
            return True
        if _BOOKKEEPING.match(name) or not (kind := _kind(name)):
            return False
        if kind == self._format or kind in self._usual_kinds:
            return True
        has_other_data = any(self._format or it[:1] not in ("", ".") for it in self._usual_kinds)
        return not has_other_data and (self._format is not None or kind[0] != ".")

    @cached_property
    def _usual_kinds(self) -> set[str]:
        usual = [it for it in self._paths if it.rpartition("/")[2][:1] != "_" or _is_photo(it)]
        return set(map(_kind, set(usual) - self.among(usual)))


def _is_photo(path: str) -> bool:
    return bool(_PHOTO.fullmatch(path.rpartition("/")[2]))


def _is_hidden_folder(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and not PARTITION_FOLDER.fullmatch(name))
