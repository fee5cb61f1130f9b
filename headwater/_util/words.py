"""Numbers in sentences."""


def megabytes(size: int) -> str:
    return f"{size / 2**20:,.1f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
