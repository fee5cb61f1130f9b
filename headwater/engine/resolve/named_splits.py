"""Notices files whose names say that they are split already, and finds the patterns that keep them so."""

import re
import shlex
from collections.abc import Iterator, Sequence
from os.path import commonprefix

from headwater.errors import DataError
from headwater.options.patterns import Pattern
from headwater.sources import formats

SPLIT_WORD = r"train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?|eval(?:uation)?|dev"
_SPLIT = re.compile(rf"({SPLIT_WORD})(?:set|data|split)?", re.IGNORECASE)
_ANYWHERE = re.compile(SPLIT_WORD)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # Also those of KDDTrain and trainData.


def refuse_pooling(root: str, paths: Sequence[str], listed: Sequence[str]) -> None:
    """`paths` would be read as one table. A pattern would be matched against all that are `listed`."""
    if not _ANYWHERE.search("/".join(paths).lower()):
        return
    groups = _by_split(paths)
    others = sorted(set(paths).difference(*groups.values()))
    # Among photos, a train and a test may be just what two of them show.
    if len(groups) < 2 or (
        2 * len(others) > len(paths) and formats.traits(formats.format_of(paths[0])).has_classes
    ):
        return
    patterns = {name: _pattern_for(name, own, listed) for name, own in groups.items()}
    if all(patterns.values()):
        flags = " ".join(f"--input-split {shlex.quote(f'{name}:{it}')}" for name, it in patterns.items())
        remedy = f"Keep them apart with input_split={patterns} ({flags})."
        remedy += f" That leaves out {others[0]}{' and others' * (len(others) > 1)}." if others else ""
    else:
        remedy = "Move each split's files to a folder of its own, and name those with input_split."
    first, second, *_ = (own[0] for own in groups.values())
    raise DataError(
        f"{root} seems to be split already ({first}, {second}), and splitting it anew would mix those rows. "
        f"{remedy} To pool them all the same, give split or a pattern."
    )


def _by_split(paths: Sequence[str]) -> dict[str, list[str]]:
    words = {
        path: found for path in paths if _ANYWHERE.search(path.lower()) and (found := _split_words(path))
    }
    # A word that all names have, as in eval_train and eval_test, tells none of them apart.
    shared = set.intersection(*map(set, words.values())) if words else set()
    groups: dict[str, list[str]] = {}
    for path, own in words.items():
        groups.setdefault(next((it for it in own if it not in shared), own[0]), []).append(path)
    has_training = any(name.startswith("train") for name in groups)
    if not has_training and any("=" in path for path in words):  # Such as env=dev and env=test.
        return {}
    return dict(sorted(groups.items(), key=lambda item: (not item[0].startswith("train"), item[0])))


def _split_words(path: str) -> list[str]:
    """Those in the file's name, and those that are a partition's whole value. Other folders are classes."""
    *folders, name = path.split("/")
    words = [*(it.partition("=")[2] for it in folders), *_WORD.findall(name)]
    return [found[1].lower() for found in map(_SPLIT.fullmatch, words) if found]


def _pattern_for(word: str, own: list[str], listed: Sequence[str]) -> str | None:
    wanted = set(own)
    return next(
        (it for it in _candidates(word, own) if set(filter(Pattern(it).match, listed)) == wanted), None
    )


def _candidates(word: str, paths: list[str]) -> Iterator[str]:
    """From the plainest pattern to the loosest."""
    if len(paths) == 1 and "/" not in paths[0]:
        yield _literal(paths[0])
    names = [path.rpartition("/")[2] for path in paths]
    ending = commonprefix([name[::-1] for name in names])[::-1]  # noqa: RUF071
    suffix = _literal(ending[ending.index(".") :]) if "." in ending else ""
    folders = "**/" if any("/" in path for path in paths) else ""
    start = commonprefix(names)  # noqa: RUF071
    for folder in paths[0].split("/")[:-1]:
        if word in folder.lower():
            yield f"{'' if paths[0].startswith(folder) else '**/'}{_literal(folder)}/**/*{suffix}"
    if named := re.match(rf".*{word}[-_.]?", start, re.IGNORECASE):
        yield f"{folders}{_literal(named[0].rstrip('.'))}*{suffix}"
    for spelled in (word, "".join(f"[{letter.upper()}{letter}]" for letter in word)):
        for before, after in (("*", "*"), ("*", ""), ("", "*"), ("*[!a-z]", "*"), ("*", "[!a-z]*")):
            yield f"{folders}{before}{spelled}{after}{suffix}"
    yield f"{folders}{_literal(start)}*"


def _literal(text: str) -> str:
    return re.sub(r"[*?\[{]", r"[\g<0>]", text)
