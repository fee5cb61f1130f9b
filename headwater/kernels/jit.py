"""The two decorators that kernels use, and the array types that make up their signatures."""

import atexit
import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, Popen
from threading import Thread
from typing import Annotated, Any, TypeVar, cast, get_args

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from headwater._util.resources import usable_cores
from headwater.kernels import compat

F = TypeVar("F", bound=Callable[..., Any])

Bytes = Annotated[NDArray[np.uint8], types.Array(types.uint8, 1, "C", readonly=True)]
Ints = Annotated[NDArray[np.int64], types.Array(types.int64, 1, "C", readonly=True)]
IntTable = Annotated[NDArray[np.int64], types.Array(types.int64, 2, "C", readonly=True)]
Floats = Annotated[NDArray[np.float32], types.Array(types.float32, 1, "C", readonly=True)]
Doubles = Annotated[NDArray[np.float64], types.Array(types.float64, 1, "C", readonly=True)]
OutBytes = Annotated[NDArray[np.uint8], types.uint8[::1]]
OutWords = Annotated[NDArray[np.uint32], types.uint32[::1]]
OutInts = Annotated[NDArray[np.int64], types.int64[::1]]
OutIntTable = Annotated[NDArray[np.int64], types.int64[:, ::1]]
OutFloats = Annotated[NDArray[np.float32], types.float32[::1]]
OutDoubles = Annotated[NDArray[np.float64], types.float64[::1]]

_SCALARS = {int: types.int64, bool: types.boolean, float: types.float64}
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}
# Kernels never allocate, so they can do without reference counting, which costs more than their work.
_OPTIONS |= compat.NO_REFERENCE_COUNTS


# The kernels that an ingest loads last, from the end. A second process puts them in the cache meanwhile.
_FROM_THE_END = """
import sys
sys.path[:] = sys.argv[1:]
from headwater.kernels import jit
jit._on_first_miss = lambda: None
from headwater.kernels import csv, counting, sha256, random, lists, deflate
"""


@cache
def _on_first_miss() -> None:
    if sys.stderr:
        print("Compiling Headwater's kernels for this machine. Later runs reuse them.", file=sys.stderr)
    if usable_cores() > 1 and sys.executable and not getattr(sys, "frozen", False):
        with suppress(OSError):
            command = [sys.executable, "-c", _FROM_THE_END, *map(str, sys.path)]
            helper = Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
            Thread(target=helper.wait, daemon=True).start()
            atexit.register(helper.kill)


@cache
def _source_digest(module: str) -> str:
    source = Path(sys.modules[module].__file__ or "").read_text("utf-8")
    imported = re.findall(r"^from (headwater\.[\w.]+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_source_digest, imported)]).encode()).hexdigest()


def kernel(function: F) -> F:
    """Compiles a function for the one signature that its annotations give, and caches it on disk."""
    hints = [hint for name, hint in function.__annotations__.items() if name != "return"]
    signature = tuple(_SCALARS.get(hint) or get_args(hint)[1] for hint in hints)
    compiled: Any = numba.njit(**_OPTIONS)(function)
    # Numba notices changes in the kernel's own file alone, not in what that imports.
    compat.cache_on_disk(compiled, _source_digest(function.__module__), _on_first_miss)
    compiled.compile(signature)
    compiled.disable_compile()
    return cast(F, compiled)


def inline(function: F) -> F:
    """Marks a step that only kernels call."""
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    compat.compile_only_for_callers(step := numba.njit(**options)(function))
    return cast(F, step)
