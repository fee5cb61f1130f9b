"""Each private part of Numba that kernels/compat.py relies on."""

import json
import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from headwater.kernels import compat

PROGRAM = """
import json, sys
import numba
from headwater.kernels import compat

misses = []
double = numba.njit(**compat.NO_REFERENCE_COUNTS)(lambda n: 2 * n)
compat.cache_on_disk(double, sys.argv[1], lambda: misses.append(1))
double.compile((numba.int64,))
print(json.dumps([double(21), len(misses), "numba.np.linalg" in sys.modules]))
"""


def test_code_is_loaded_without_the_compiler_until_its_key_changes(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(key):
        settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return json.loads(
            subprocess.check_output([sys.executable, tmp_path / "program.py", key], env=settings)
        )

    compiled, loaded = [42, 1, True], [42, 0, False]
    assert [run("a"), run("a"), run("b")] == [compiled, loaded, compiled]


def test_a_function_with_nowhere_to_be_cached_still_runs():
    double = numba.njit(eval("lambda n: 2 * n"))
    compat.cache_on_disk(double, "a", pytest.fail)
    assert double(21) == 42


def test_reference_counting_can_be_switched_off():
    with pytest.raises(numba.TypingError, match="NRT required but not enabled"):
        numba.njit(**compat.NO_REFERENCE_COUNTS)(lambda: np.zeros(1))()


def test_a_step_is_compiled_once_and_only_into_its_caller():
    step = numba.njit(no_cpython_wrapper=True, forceinline=True)(lambda n, times: n * times)
    compat.compile_only_for_callers(step)
    assert numba.njit(lambda n: step(n, 2) + step(n, 3))(7) == 35
    (compiled,) = step.overloads.values()
    assert compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name) == 0
