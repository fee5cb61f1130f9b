"""Tells which features describe the nesting of others."""

import re
from collections.abc import Collection, Iterable

_COMPANION = re.compile(r"(.*)\.(?:(shape|valid)|(?:row_lengths|valid)_\d+)")


def companions_of(lists: Collection[str], names: Iterable[str]) -> list[str]:
    """Those of `names` without which the values of `lists` could not be put together again."""
    owners = {".".join(name.split(".")[:count]) for name in lists for count in range(1, name.count(".") + 2)}
    return [
        name
        for name in names
        if (match := _COMPANION.fullmatch(name)) and match[1] in (lists if match[2] else owners)
    ]
