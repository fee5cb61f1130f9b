"""Keeps a dataset from those who cannot read its input."""

from headwater.engine.resolve.job import Job, Request
from headwater.sources.folders import InputFolder
from headwater.storage import permissions


def make_folder_for(job: Request, folder: str) -> None:
    """Called before anything is written there. The folder's mode alone guards all that it will hold."""
    if folder.startswith("/"):
        permissions.make_folder(folder, permissions.limit_for(_guards(job), folder))


def _guards(job: Request) -> set[str]:
    """The local files and folders that may keep someone from the input."""
    root = job.config.input
    if job.config.service in ("sqlite", "duckdb"):
        from headwater.sources.queries.databases.base import database_file

        return {database_file(root)}
    entries = [it.entry for it in job.files]
    entries += [member for it in job.files if type(it) is InputFolder for member in it.folder.members]
    entries += job.media_tables if isinstance(job, Job) else ()
    guards = {it.uri for it in entries if it.is_private}
    for folder in {it.uri.rpartition("/")[0] for it in entries}:
        while f"{folder}/".startswith(f"{root}/") and folder not in guards:
            guards.add(folder)
            folder = folder.rpartition("/")[0]
    return guards
