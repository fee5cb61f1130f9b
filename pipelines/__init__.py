"""Builds and runs the ingestion pipeline."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from headwater.pipelines.acceptance import accept_span
    from headwater.pipelines.builder import AcceptedData, build_pipeline
    from headwater.pipelines.compiler import compile_config, compile_pipeline
    from headwater.pipelines.config import PipelineConfig
    from headwater.pipelines.launch import run_pipeline, run_spans

__all__ = [
    "AcceptedData",
    "PipelineConfig",
    "accept_span",
    "build_pipeline",
    "compile_config",
    "compile_pipeline",
    "run_pipeline",
    "run_spans",
]

_MODULES = {
    "AcceptedData": "builder",
    "accept_span": "acceptance",
    "PipelineConfig": "config",
    "build_pipeline": "builder",
    "compile_config": "compiler",
    "compile_pipeline": "compiler",
    "run_pipeline": "launch",
    "run_spans": "launch",
}


def __getattr__(name: str) -> Any:
    # Lazy, because `headwater --help` imports this package and TFX takes seconds to load.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
