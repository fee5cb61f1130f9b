"""The `headwater` command. Nothing heavy is imported until a subcommand runs."""

import gc
import os
import sys
import tempfile
import warnings
from importlib.metadata import entry_points

import click

from headwater import __version__
from headwater._util.resources import COLLECTION_THRESHOLD
from headwater.cli import datasets, retention
from headwater.cli.checkpoint import checkpoint
from headwater.cli.export import export
from headwater.cli.ingest import ingest
from headwater.cli.interruption import interruptible
from headwater.cli.statistics import statistics
from headwater.cli.tutorial import tutorial_files
from headwater.errors import HeadwaterError, reporting_memory


class _Commands(click.Group):
    """Adds the subcommands that other packages register, which the engine may not import."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *sorted(entry_points(group="headwater.commands").names)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        return next((point.load() for point in entry_points(group="headwater.commands", name=cmd_name)), None)


@click.group(
    cls=_Commands,
    commands=[
        ingest,
        *datasets.COMMANDS,
        statistics,
        export,
        *retention.COMMANDS,
        checkpoint,
        tutorial_files,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="headwater")
def headwater() -> None:
    """Turn files and queries into split TFRecord Examples: fast, exact and traceable."""


def main() -> None:
    # Python would test the folder with a file that a kill leaves behind, and pass over it if it is full.
    if os.path.isdir(folder := os.environ.get("TMPDIR", "")) and os.access(folder, os.W_OK):
        tempfile.tempdir = os.path.abspath(folder)
    gc.set_threshold(COLLECTION_THRESHOLD)  # Collecting as the libraries load is slow, and finds nothing.
    # Google's clients each announce the end of a Python version's support as they load.
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"google\.")
    try:
        with interruptible(), reporting_memory():
            headwater(prog_name="headwater")
    except HeadwaterError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_status)
    finally:
        gc.freeze()  # Nor need the interpreter look for cycles as it exits.
