"""Numbers and users' text, made short enough for a page. The template does the escaping."""

import re

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def clip(text: str, most: int = 120) -> str:
    shown = _UNPRINTABLE.sub(lambda it: ascii(it[0])[1:-1], text[: most + 1])
    return shown if len(shown) <= most else shown[: most - 1] + "…"


def tail(uri: str, most: int) -> str:
    """The last folders and name that fit, which tell files apart better than the first do."""
    shown = clip(uri, 10 * len(uri) + 1)
    if len(shown) <= most:
        return shown
    end = shown[1 - most :]
    return "…" + re.sub(r"^[^/]*/+", "/", end)


def number(value: float) -> str:
    if abs(value) < 1e15 and (abs(value) >= 1000 or value == int(value)):
        return f"{round(value):,}" if abs(value) >= 10_000 else str(round(value))
    return f"{value:.4g}"


def roughly(value: float) -> str:
    """Four digits, so that a column's extreme does not give away someone's number."""
    return number(float(f"{value:.4g}"))


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def size(count: float) -> str:
    power = min(max(int(count).bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:,.{bool(power):d}f} {('B', 'KB', 'MB', 'GB', 'TB')[power]}"
