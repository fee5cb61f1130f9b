"""`headwater pipeline`. Imports wait until a command runs, because `headwater --help` loads this module."""

import json
import tempfile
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

_INSTALL = 'In a clone of Headwater, run: pip install -e ".[tfx]"'
_CONFIG = click.argument("config_file", metavar="CONFIG", type=click.Path(exists=True, dir_okay=False))


@click.group()
def pipeline() -> None:
    """Run the TFX pipeline: ingest, validate, log lineage, train."""


@pipeline.command()
@_CONFIG
@click.option("--runner", type=click.Choice(["beam", "local"]), help="Orchestrator, in place of CONFIG's.")
@click.option("--span", metavar="SPAN", help="Span or date to ingest, in place of CONFIG's or the latest.")
@click.option("--backfill", metavar="RANGE", help="Run once for each span in RANGE, such as 3..7 or all.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object for each run.")
def run(config_file: str, runner: str | None, span: str | None, backfill: str | None, as_json: bool) -> None:
    """Run the pipeline that the YAML file CONFIG describes."""
    from headwater.pipelines.report import print_report

    config = _load(config_file, runner, span, backfill)
    try:
        config.log_path.parent.mkdir(parents=True, exist_ok=True)
        config.log_path.touch()
    except OSError as error:
        raise UsageError(f"Cannot write the pipeline's log {config.log_path}: {error.strerror}") from error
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
@_CONFIG
@click.option("--span", metavar="SPAN", help="Span or date to accept, in place of the one validated last.")
def accept(config_file: str, span: str | None) -> None:
    """Accept a stopped span, and make it the baseline of the spans after it."""
    config = _load(config_file, None, span, None)
    wanted = None if span is None else config.ingest.span
    with tempfile.TemporaryDirectory() as folder, output_to(Path(folder, "log")):
        from headwater.pipelines.acceptance import accept_span

    number = accept_span(config, wanted)
    click.echo(f"Accepted span {number}. Run the pipeline on it again for the steps that were held back.")


_TARGET = click.option(
    "--target",
    type=click.Choice(["vertex", "kubeflow"]),
    default="vertex",
    show_default=True,
    help="The service.",
)


@pipeline.command("compile")
@_CONFIG
@click.option(
    "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="A .yaml or .json file."
)
@_TARGET
@click.option(
    "--spec-version",
    type=click.Choice(["2.0", "2.1"]),
    default="2.1",
    show_default=True,
    help="Kubeflow needs 2.1.",
)
@click.option("--image", help="The steps' image, in place of CONFIG's.")
@click.option("--project", help="The Google Cloud project for `compute`, in place of CONFIG's.")
@click.option("--region", help="The region for `compute`, in place of CONFIG's.")
def compile_(config_file: str, output: Path, target: str, spec_version: str, **overrides: str | None) -> None:
    """Write CONFIG's pipeline as a spec for Vertex or Kubeflow Pipelines."""
    from headwater.pipelines import spec_files
    from headwater.pipelines.config import PipelineConfig
    from headwater.settings import read_yaml

    config = PipelineConfig.parse(read_yaml(config_file) | {k: v for k, v in overrides.items() if v})
    if config.secrets and output.suffix == ".json":
        raise UsageError("Kubeflow takes a spec with secrets only as YAML. Name a .yaml file.")
    if find_spec("tfx") is None or find_spec("kfp") is None:
        raise UsageError(f"Compiling a pipeline needs TFX and KFP's schema. {_INSTALL}")
    with _logged(output.with_name(f"{output.name}.log")):
        from headwater.pipelines.compiler import compile_config

        spec = compile_config(config, target=target, version=spec_version)
        spec_files.write(output, spec)
    click.echo(f"Wrote {output}")


@pipeline.command()
@click.argument("spec_file", metavar="SPEC", type=click.Path(exists=True, dir_okay=False))
@_TARGET
@click.option("--endpoint", metavar="URL", help="The API's address. Vertex's follows from the region.")
@click.option("--project", help="Vertex: the project.")
@click.option("--region", help="Vertex: the region.")
@click.option("--service-account", help="Vertex: the account that the steps run as.")
@click.option("--experiment-id", help="Kubeflow: the experiment, which also picks the namespace.")
@click.option("--input", help="What to read, in place of SPEC's default.")
@click.option("--span", help="A span, a date or `latest`, in place of SPEC's default.")
@click.option("--output", help="The folder for the dataset; on Kubeflow, for all of the run's artifacts.")
def submit(
    spec_file: str,
    target: str,
    endpoint: str | None,
    project: str | None,
    region: str | None,
    service_account: str | None,
    experiment_id: str | None,
    **parameters: str | None,
) -> None:
    """Start a run of the compiled pipeline SPEC, and print the run's name or id."""
    from headwater.pipelines import spec_files, submission

    spec = spec_files.read(Path(spec_file))
    if target == "kubeflow" and endpoint:
        click.echo(submission.submit_to_kubeflow(spec, parameters, endpoint, experiment_id))
    elif target == "vertex" and project and region:
        click.echo(submission.submit_to_vertex(spec, parameters, project, region, endpoint, service_account))
    else:
        raise UsageError("Give --project and --region for Vertex, or --target kubeflow and --endpoint.")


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
        raise UsageError(f"Running a pipeline needs TFX. {_INSTALL}")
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
