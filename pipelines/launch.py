"""Runs a pipeline on this machine."""

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timezone

from tfx.dsl.compiler import compiler, constants
from tfx.orchestration.beam.beam_dag_runner import BeamDagRunner
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.pipeline import Pipeline
from tfx.orchestration.portable import runtime_parameter_utils

from headwater.components import handover
from headwater.components.compat import in_process_beam
from headwater.engine.resolve.inputs import resolve_backfill
from headwater.errors import HeadwaterError
from headwater.options.validation_rules import SpanStoppedError
from headwater.pipelines.builder import Extension, build_pipeline
from headwater.pipelines.config import PipelineConfig
from headwater.pipelines.report import RunReport
from headwater.pipelines.run_record import read_run

_RUNNERS = {"beam": BeamDagRunner, "local": LocalDagRunner}


def run_pipeline(config: PipelineConfig, extend: Extension | None = None) -> RunReport:
    """Runs the pipeline on one span. A span that the gate stops raises nothing: see `stopped`.

    Args:
        config: The pipeline's config.
        extend: A function that takes `AcceptedData` and returns further components. They run only on an
            accepted span.

    Returns:
        A report with the `dataset`, its `anomalies`, `stopped`, `accepted_by` and the `steps` that ran.

    Raises:
        DataError: The input is missing, damaged or ambiguous.
        UsageError: The config is wrong.
    """
    pipeline, run_id = build_pipeline(config, extend=extend), _new_run_id()
    with suppress(SpanStoppedError):
        launch(pipeline, config.runner, run_id)
    return read_run(pipeline, run_id)


def run_spans(config: PipelineConfig, extend: Extension | None = None) -> Iterator[RunReport]:
    """Runs the pipeline once or, for a backfill, once for each span, lowest first, until one is stopped.

    Args:
        config: The pipeline's config.
        extend: A function that takes `AcceptedData` and returns further components. They run only on an
            accepted span.

    Returns:
        Each run's report, as from `run_pipeline`, when that run ends.

    Raises:
        DataError: The input is missing, damaged or ambiguous.
        UsageError: The config is wrong.
    """
    if config.ingest.backfill is None:
        yield run_pipeline(config, extend)
        return
    for job in resolve_backfill(config.ingest):
        ingest = config.ingest.model_copy(update={"backfill": None, "span": job.span})
        handover.offer(ingest.dump(), job, job)
        try:
            report = run_pipeline(config.model_copy(update={"ingest": ingest}), extend)
        finally:
            handover.withdraw()
        yield report
        if report.stopped:
            return


def _new_run_id() -> str:
    return f"{datetime.now(timezone.utc):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}"


@contextmanager
def _importing_neighbours(pipeline: Pipeline) -> Iterator[None]:
    """A module file can import the files beside it, as it can from the wheel that a cluster's step gets."""
    modules = (step.exec_properties.get("module_file") for step in pipeline.components)
    folders = {os.path.dirname(it) for it in modules if isinstance(it, str) and os.path.isabs(it)} - {
        *sys.path
    }
    sys.path += sorted(folders)
    try:
        yield
    finally:
        sys.path[:] = [it for it in sys.path if it not in folders]


def launch(pipeline: Pipeline, runner: str = "beam", run_id: str | None = None) -> str:
    """Runs any TFX pipeline under the "beam" or the "local" runner, and returns the run's id."""
    # The runners keep the id they choose to themselves, and the latest run may be another process's.
    run_id = run_id or _new_run_id()
    compiled = compiler.Compiler().compile(pipeline)
    runtime_parameter_utils.substitute_runtime_parameter(
        compiled, {constants.PIPELINE_RUN_ID_PARAMETER_NAME: run_id}
    )
    try:
        with in_process_beam(), _importing_neighbours(pipeline):
            _RUNNERS[runner]().run_with_ir(compiled)
    except HeadwaterError as error:
        # Beam appends the name of its own transform, which means nothing to the user.
        error.args = (str(error).partition(" [while running ")[0],)
        raise
    finally:
        handover.withdraw()  # A cache hit leaves its job, which may hold files' bytes.
    return run_id
