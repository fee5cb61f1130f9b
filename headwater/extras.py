"""Libraries that only some features need."""

from importlib import import_module
from typing import Any

from headwater.errors import UsageError


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise UsageError(
            f"This needs {module}, which cannot be imported ({error}). "
            f'In a clone of Headwater, run: pip install ".[{extra}]"'
        ) from None
