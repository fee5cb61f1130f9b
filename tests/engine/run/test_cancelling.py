"""A remote job is cancelled, and has stopped, before its folder goes."""

import os
import signal
import sys

import pytest
from apache_beam.runners.runner import PipelineResult, PipelineRunner, PipelineState
from oracles import write_files

import headwater
from headwater._util import beam_jobs
from headwater.cli.interruption import interruptible


class Job(PipelineResult):
    """As Dataflow's: waiting cancels nothing, and a cancelled job goes on for a while."""

    def __init__(self, plan):
        self.plan, self.states = plan, [PipelineState.RUNNING]

    @property
    def state(self):
        state = self.states.pop(0) if len(self.states) > 1 else self.states[0]
        self.plan["seen"].append((state, bool(list(self.plan["root"].glob(".staging*/**/*")))))
        return state

    def wait_until_finish(self, duration=None):
        os.kill(os.getpid(), self.plan["signal"])
        raise AssertionError("The signal did not interrupt.")

    def cancel(self):
        if self.plan["when"] == "refused":
            raise RuntimeError("403")
        self.states = [PipelineState.CANCELLING, PipelineState.CANCELLING, PipelineState.CANCELLED]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("when", ["submitting", "waiting", "refused"])
def test_a_signal_cancels_the_job(when, number, tmp_path, monkeypatch, caplog, request):
    plan = {"when": when, "signal": number, "root": tmp_path / "out", "seen": []}

    class Remote(PipelineRunner):
        def run_pipeline(self, pipeline, options):
            (lease,) = plan["root"].glob(".lease-*")
            write_files(plan["root"] / lease.name.removeprefix(".lease-"), {"from-a-worker": "x"})
            if when == "submitting":
                os.kill(os.getpid(), number)
            return Job(plan)

    monkeypatch.setattr("apache_beam.pipeline.create_runner", lambda name: Remote())
    monkeypatch.setattr(beam_jobs, "_POLL_SECONDS", 0)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, signal.default_int_handler))
    write_files(tmp_path / "in", "a\n1\n")
    with pytest.raises(headwater.HeadwaterError, match="Stopped by"), interruptible():
        headwater.ingest(tmp_path / "in", plan["root"], beam_args=["--runner=Remote"])
    assert plan["seen"][-1] == (PipelineState.RUNNING if when == "refused" else PipelineState.CANCELLED, True)
    assert ("may still be running" in caplog.text) == (when == "refused")
    assert not list(plan["root"].glob(".staging*"))


def test_dataflow_without_its_extra_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "apache_beam.runners.dataflow.internal.apiclient", None)
    monkeypatch.setattr("headwater.engine.run.beam.chain.run", lambda *_: pytest.fail("It began."))
    write_files(tmp_path / "in", "a\n1\n")
    with pytest.raises(headwater.UsageError, match=r"\.\[dataflow\]"):
        headwater.ingest(tmp_path / "in", tmp_path / "out", beam_args=["--runner=DataflowRunner"])
    assert not (tmp_path / "out").exists()
