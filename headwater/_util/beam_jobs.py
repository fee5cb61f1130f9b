"""Runs a Beam job, and leaves none running behind."""

import logging
import shlex
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions
from apache_beam.runners.runner import PipelineState
from apache_beam.transforms.environments import SubprocessSDKEnvironment

from headwater.errors import HeadwaterError

_CANCEL_SECONDS, _POLL_SECONDS = 300, 1
_DASK_PARTITIONS = 32  # Each shuffle costs its scheduler a task for every pair of them.
# Looking for cycles among all that is imported would slow a worker's start, and its end.
_WORKER = """
import gc, importlib, runpy, sys
gc.disable()
_, module, *sys.path[:] = sys.argv
del sys.argv[1:]
importlib.import_module(module)
gc.freeze()
gc.enable()
runpy.run_module("apache_beam.runners.worker.sdk_worker_main", run_name="__main__", alter_sys=True)
"""
_LOG = logging.getLogger(__name__)


def options_of(beam_args: Sequence[str]) -> Any:
    options = PipelineOptions(list(beam_args)).view_as(StandardOptions)
    name = (options.runner or "direct").lower()
    if name.rpartition(".")[2] in ("direct", "directrunner", "switchingdirectrunner"):
        options.runner = "FnApiRunner"  # What DirectRunner comes to, once it has tried to download Prism.
    elif name in ("dask", "daskrunner"):  # Beam knows it only by its full name.
        options.runner = "apache_beam.runners.dask.dask_runner.DaskRunner"
    return options


def _local_processes(options: Any, module: str) -> Any:
    """A runner whose worker processes import what this one does, or None if Beam is to start none.

    Beam's own look in the current folder first. In a clone they would run that copy of Headwater beside an
    installed one, and compile its kernels too.
    """
    direct = options.view_as(DirectOptions)
    if "fnapi" not in options.runner.lower() or direct.direct_running_mode != "multi_processing":
        return None
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    direct.direct_running_mode = None  # Or it would put its own command back.
    command = shlex.join([sys.executable, "-c", _WORKER, module, *map(str, sys.path)])
    return FnApiRunner(SubprocessSDKEnvironment.from_command_string(command))


def runner_failed(beam_args: Sequence[str], cause: object) -> HeadwaterError:
    last_line = (str(cause).strip() or type(cause).__name__).splitlines()[-1]
    return HeadwaterError(f"The Beam job on {options_of(beam_args).runner} failed: {last_line}")


def run_pipeline(
    beam_args: Sequence[str], build: Callable[[Any], object], tasks: int = 0, module: str = "apache_beam"
) -> None:
    """Runs what `build` adds to a pipeline, of which `tasks` can run side by side and all need `module`.

    Beam's own `with` only waits, so an interrupt would leave workers writing into a removed folder.
    """
    is_dask = "dask" in options_of(beam_args).runner.lower()
    if tasks and is_dask and not any(it.startswith(("--dask_npart", "--dask_part")) for it in beam_args):
        beam_args = [*beam_args, f"--dask_npartitions={min(tasks, _DASK_PARTITIONS)}"]
    options = options_of(beam_args)
    options.no_wait_until_finish, is_remote = True, "fnapi" not in options.runner.lower()
    build(pipeline := beam.Pipeline(_local_processes(options, module), options))
    try:
        with _signals_held() if is_remote else nullcontext(), pipeline:
            pass  # Leaving the block submits it.
        pipeline.result.wait_until_finish()
    except BaseException:
        if is_remote and (result := getattr(pipeline, "result", None)):
            _cancel(result)
        raise
    finally:
        if is_dask and (result := getattr(pipeline, "result", None)):
            result.client.close()  # Beam leaves it open, to complain once the cluster has gone.


def _cancel(result: Any) -> None:
    try:
        if PipelineState.is_terminal(result.state):
            return
        _LOG.warning("Cancelling the Beam job. Interrupt again to stop waiting for it.")
        result.cancel()
        deadline = time.monotonic() + _CANCEL_SECONDS
        while not PipelineState.is_terminal(result.state):
            if time.monotonic() > deadline:
                raise TimeoutError(f"it has not stopped in {_CANCEL_SECONDS} s")
            time.sleep(_POLL_SECONDS)
    except Exception as error:  # The first failure is the one to report.
        _LOG.warning("The Beam job may still be running (%s). Cancel it in the runner's console.", error)


@contextmanager
def _signals_held() -> Iterator[None]:
    """A job cannot be cancelled until its submission returns. A second signal goes through."""
    held: list[int] = []

    def hold(number: int, frame: object) -> None:
        if held:
            raise KeyboardInterrupt
        held.append(number)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = [it for it in (signal.SIGINT, signal.SIGTERM) if is_main and callable(signal.getsignal(it))]
    handlers = {it: signal.signal(it, hold) for it in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])
