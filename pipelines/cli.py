"""`headwater pipeline`. Imports wait until a command runs, because `headwater --help` loads this module."""

import json
from importlib.util import find_spec

import click

from headwater.errors import HeadwaterError, UsageError


@click.group()
def pipeline() -> None:
    """Run the TFX pipeline: ingest, validate, log lineage."""


@pipeline.command()
@click.argument("config_file", metavar="CONFIG", type=click.Path(exists=True, dir_okay=False))
@click.option("--runner", type=click.Choice(["beam", "local"]), help="Orchestrator, in place of CONFIG's.")
@click.option("--span", type=int, help="Span to ingest, in place of CONFIG's or the latest.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
def run(config_file: str, runner: str | None, span: int | None, as_json: bool) -> None:
    """Run the pipeline that the YAML file CONFIG describes."""
    from headwater.pipelines.config import PipelineConfig
    from headwater.pipelines.quiet import output_to
    from headwater.pipelines.report import print_report
    from headwater.settings import read_yaml

    settings = read_yaml(config_file)
    if runner is not None:
        settings["runner"] = runner
    if span is not None and isinstance(settings.get("ingest"), dict):
        settings["ingest"]["span"] = span
    config = PipelineConfig.parse(settings)
    if find_spec("tfx") is None:
        raise UsageError("Running a pipeline needs TFX: pip install 'headwater[tfx]'")
    try:
        config.root.mkdir(parents=True, exist_ok=True)
        config.log_path.touch()
    except OSError as error:
        raise UsageError(f"Cannot write to the pipeline's root {config.root}: {error.strerror}") from error

    click.echo(f"Running {config.name}; TFX logs to {config.log_path}", err=True)
    try:
        with output_to(config.log_path):
            from headwater.pipelines.launch import run_pipeline

            report = run_pipeline(config)
    except HeadwaterError:
        raise
    except Exception as error:
        raise HeadwaterError(
            f"The pipeline failed: {type(error).__name__}: {error}\nThe traceback is in {config.log_path}"
        ) from error

    if as_json:
        click.echo(json.dumps(report.to_dict()))
    else:
        print_report(report)
