"""`headwater pipeline`. Imports wait until a command runs, because `headwater --help` loads this module."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click

from headwater.errors import HeadwaterError, UsageError
from headwater.pipelines.quiet import output_to

if TYPE_CHECKING:
    from headwater.pipelines.config import PipelineConfig


@click.group()
def pipeline() -> None:
    """Run the TFX pipeline: ingest, validate, log lineage, train."""


@pipeline.command()
@click.argument("config_file", metavar="CONFIG", type=click.Path(exists=True, dir_okay=False))
@click.option("--runner", type=click.Choice(["beam", "local"]), help="Orchestrator, in place of CONFIG's.")
@click.option("--span", metavar="SPAN", help="Span or date to ingest, in place of CONFIG's or the latest.")
@click.option("--backfill", metavar="RANGE", help="Run once for each span in RANGE, such as 3..7 or all.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object for each run.")
def run(config_file: str, runner: str | None, span: str | None, backfill: str | None, as_json: bool) -> None:
    """Run the pipeline that the YAML file CONFIG describes."""
    from headwater.pipelines.report import print_report

    config = _load(config_file, runner, span, backfill)
    click.echo(f"Running {config.name}; TFX logs to {config.log_path}", err=True)
    with _logged(config.log_path):
        from headwater.pipelines.launch import run_spans

    reports = run_spans(config)
    while True:
        with _logged(config.log_path):
            report = next(reports, None)
        if report is None:
            return
        if as_json:
            click.echo(json.dumps(report.to_dict()))
        else:
            print_report(report)
        if report.stopped:
            number = report.dataset.span
            raise HeadwaterError(
                f"Span {number} has anomalies. Mend the data, or accept it: "
                f"headwater pipeline accept {config_file} --span {number}"
            )


@pipeline.command()
@click.argument("config_file", metavar="CONFIG", type=click.Path(exists=True, dir_okay=False))
@click.option("--span", metavar="SPAN", help="Span or date to accept, in place of the one validated last.")
def accept(config_file: str, span: str | None) -> None:
    """Accept a stopped span, and make it the baseline of the spans after it."""
    config = _load(config_file, None, span, None)
    wanted = None if span is None else config.ingest.span
    if not isinstance(wanted, int | None):
        raise UsageError(f"--span takes one number or date here, not {span}.")
    with _logged(config.log_path):
        from headwater.pipelines.acceptance import accept_span

        number = accept_span(config, wanted)
    click.echo(f"Accepted span {number}. Run the pipeline on it again for the steps that were held back.")


def _load(config_file: str, runner: str | None, span: str | None, backfill: str | None) -> "PipelineConfig":
    from headwater.pipelines.config import PipelineConfig
    from headwater.settings import read_yaml

    settings = read_yaml(config_file)
    if runner is not None:
        settings["runner"] = runner
    if (span, backfill) != (None, None) and isinstance(settings.get("ingest"), dict):
        settings["ingest"] |= {"span": span, "backfill": backfill}
    config = PipelineConfig.parse(settings)
    if find_spec("tfx") is None:
        raise UsageError("Running a pipeline needs TFX: pip install 'headwater[tfx]'")
    try:
        config.log_path.parent.mkdir(parents=True, exist_ok=True)
        config.log_path.touch()
    except OSError as error:
        raise UsageError(f"Cannot write the pipeline's log {config.log_path}: {error.strerror}") from error
    return config


@contextmanager
def _logged(log: Path) -> Iterator[None]:
    try:
        with output_to(log):
            yield
    except HeadwaterError:
        raise
    except Exception as error:
        raise HeadwaterError(
            f"The pipeline failed: {type(error).__name__}: {error}\nThe traceback is in {log}"
        ) from error
