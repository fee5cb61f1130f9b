"""File patterns: globs with TFX's {SPAN}, {VERSION} and date placeholders."""

import re
from contextlib import suppress
from datetime import date
from fnmatch import translate
from itertools import pairwise
from typing import NamedTuple

from headwater.errors import UsageError
from headwater.options.ranges import to_span

MAX_WILDCARDS = 5  # Each `**/`, and each star by a placeholder, can multiply the time to match.
_TOKEN = re.compile(r"(\{[A-Za-z]+(?::[^{}]*)?\}|\*\*/|\*+|\?|\[!?\]?[^\]/]*\])")
_WIDTHS = {"SPAN": None, "VERSION": None, "YYYY": 4, "MM": 2, "DD": 2}
_DATE = {"YYYY", "MM", "DD"}
_STAR, _FOLDERS = "[^/]*?", "(?:.*/)?"


class Match(NamedTuple):
    span: int
    version: int | None
    spelling: tuple[str, ...]


def _joined(pieces: list[str]) -> str:
    """Fixed text between two stars is best taken where it first fits, so no later place is tried."""
    stars = [at for at, piece in enumerate(pieces) if piece == _STAR]
    for star, following in reversed(list(pairwise(stars))):
        between = pieces[star + 1 : following]
        if not any(piece == _FOLDERS or "(?P<" in piece for piece in between):
            # Python 3.10 has no atomic group, but a lookahead is never entered again.
            atomic = f"(?=(?P<_{star}>{_STAR}{''.join(between)}))(?P=_{star})"
            pieces = [*pieces[:star], atomic, *pieces[following:]]
    return "".join(pieces)


class Pattern:
    """Matches paths relative to the input folder. Wildcards stop at a slash, except `**/`."""

    def __init__(self, text: str, most_stars: int | None = MAX_WILDCARDS) -> None:
        self.text = text.removeprefix("./").lstrip("/")
        self.placeholders: set[str] = set()
        parts = _TOKEN.split(self.text)
        self.prefix = parts[0]
        self.depth = None if "**/" in parts else "".join(parts[1:]).count("/")
        if most_stars and sum(part.startswith("*") for part in parts[1::2]) > most_stars:
            raise self._wrong(f"has more than {most_stars} stars")
        pieces = [self._translate(parts, at) if at % 2 else re.escape(part) for at, part in enumerate(parts)]
        self._regex = re.compile(_joined(pieces), re.DOTALL)
        # How many of the path's parts it takes to know the span and the version.
        last = max((at for at in range(1, len(parts), 2) if parts[at][0] == "{"), default=0)
        self.span_depth = "".join(parts[:last]).count("/") + 1 if last else 0
        dated = self.placeholders & _DATE
        if dated and dated != _DATE:
            raise self._wrong("needs all of {YYYY}, {MM} and {DD}, or none")
        if dated and "SPAN" in self.placeholders:
            raise self._wrong("has both {SPAN} and a date; keep one")
        if self.placeholders == {"VERSION"}:
            raise self._wrong("has a {VERSION}, so it also needs {SPAN} or a date")

    def _wrong(self, problem: str) -> UsageError:
        return UsageError(f"The pattern {self.text!r} {problem}.")

    def _translate(self, parts: list[str], at: int) -> str:
        token = parts[at]
        if token == "**/":
            return _FOLDERS
        if token[0] == "*":
            return _STAR
        if token[0] != "{":
            return "(?!/)" + translate(token)[:-2]  # Without the anchor at its end.
        name, colon, given = token[1:-1].partition(":")
        if name not in _WIDTHS:
            raise self._wrong(f"has the unknown placeholder {token}. Use {{{'}, {'.join(_WIDTHS)}}}")
        if name in self.placeholders:
            raise self._wrong(f"has {{{name}}} twice; use * for one of them")
        if colon and (name in _DATE or not re.fullmatch("[1-9]|1[0-8]", given)):
            raise self._wrong(f"has {token}, but only SPAN and VERSION take a width, from 1 to 18")
        self.placeholders.add(name)
        width = given or _WIDTHS[name] or "1,18"
        # A star beside a placeholder must not take some of its digits.
        before = "(?<![0-9])" if at > 1 and not parts[at - 1] and parts[at - 2][0] == "*" else ""
        star_follows = at + 2 < len(parts) and not parts[at + 1] and parts[at + 2][0] == "*"
        after = "(?![0-9])" if star_follows and name not in _DATE else ""
        return f"{before}(?P<{name}>[0-9]{{{width}}}){after}"

    def match(self, path: str) -> Match | None:
        found = self._regex.fullmatch(path)
        if not found:
            return None
        spelled = {name: digits for name, digits in found.groupdict().items() if name in _WIDTHS}
        numbers = {name: int(digits) for name, digits in spelled.items()}
        if "YYYY" in numbers:
            with suppress(ValueError):  # An impossible date is a stray name.
                numbers["SPAN"] = to_span(date(numbers["YYYY"], numbers["MM"], numbers["DD"]))
            if "SPAN" not in numbers:
                return None
        return Match(numbers.get("SPAN", 0), numbers.get("VERSION"), tuple(spelled.values()))

    def may_enter(self, folder: str) -> bool:
        """Whether a path inside the folder could match."""
        names, parts = folder.split("/"), self.text.split("/")[:-1]
        for name, part in zip(names, parts, strict=False):
            if part.endswith("**"):
                return name.startswith(_TOKEN.split(part)[0])
            if not Pattern(re.sub(r"\{[^{}]*\}", "[0-9]*", part), most_stars=None).match(name):
                return False
        return len(names) <= len(parts)

    def span_of(self, folder: str) -> int | None:
        """The span of what lies in the folder, if its path says that much."""
        depth = min(self.span_depth, folder.count("/") + 1)
        with suppress(UsageError):  # Only a part of a date.
            head = Pattern("/".join(self.text.split("/")[:depth]))
            if head.placeholders and (match := head.match("/".join(folder.split("/")[:depth]))):
                return match.span
        return None

    def spells_out(self, name: str) -> bool:
        """Whether the pattern itself asks for a hidden name such as `_staged` or `.data`."""
        starts = (_TOKEN.split(part)[0] for part in self.text.split("/"))
        return any(start and name.startswith(start) for start in starts)
