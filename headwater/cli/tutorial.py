"""The command that gives the tutorials their files where there is no clone."""

from pathlib import Path

import click

from headwater.errors import UsageError

_RIDES, _TARGET = Path(__file__).with_name("rides"), Path("configs/sample")


@click.command("tutorial-files")
def tutorial_files() -> None:
    """Write the made-up bike rides that the tutorials read into configs/sample, as a clone has them."""
    from headwater import storage

    files = {_TARGET / it.relative_to(_RIDES): it.read_bytes() for it in sorted(_RIDES.glob("*/*.csv"))}
    for path, content in files.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise UsageError(f"{path} exists, and holds something else. Run this in an empty folder.")
    for path, content in files.items():
        if not path.exists():
            storage.write(storage.normalize(str(path)), content)
        click.echo(path)
