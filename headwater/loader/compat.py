"""All that Headwater needs of python-isal's private parts. tests/loader/test_compat.py checks it."""

import io
from typing import Any

from isal import isal_zlib


def inflating(file: Any, step_bytes: int) -> io.BufferedReader:
    """What igzip.open wraps. Its `readinto` fills the buffer directly, where the wrapper's would copy."""
    reader: Any = isal_zlib._GzipReader(file, step_bytes)
    return io.BufferedReader(reader)
