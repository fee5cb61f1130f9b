"""All that Headwater needs of Numba's private parts. tests/kernels/test_compat.py checks each."""

from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from numba import types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

NO_REFERENCE_COUNTS = {"_nrt": False}


def cache_on_disk(dispatcher: Any, key: str, on_miss: Callable[[], None]) -> None:
    """As `cache=True`, but code that was stored under another `key` is compiled again."""
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        dispatcher._cache = _QuickCache(dispatcher.py_func, key, on_miss)


class _QuickCache(FunctionCache):
    """Loads a kernel without first importing all that Numba can compile, which takes half a second."""

    def __init__(self, function: Callable[..., Any], key: str, on_miss: Callable[[], None]) -> None:
        super().__init__(function)
        self._key, self._on_miss = key, on_miss

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        loaded = self._load_overload(sig, target_context)  # type: ignore[attr-defined,unused-ignore]
        if loaded is None:
            self._on_miss()
        return loaded

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), self._key  # type: ignore[misc,unused-ignore]


def compile_only_for_callers(dispatcher: Any) -> None:
    """Saves a third of the first run's compilation, by leaving a step to be optimized where it is inlined.

    Numba would compile it again for each constant that it is given, and make machine code of each.
    """
    typed = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: typed([types.unliteral(it) for it in args], kws)
    dispatcher._compiler.pipeline_class = _StepCompiler


class _StepLibrary(JITCodeLibrary):
    """Holds LLVM instructions for kernels to link, and nothing that could be run."""

    codegen = SimpleNamespace(set_env=lambda name, env: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _StepCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _StepLibrary(self.state.targetctx.codegen(), "step")
        return super().define_pipelines()
