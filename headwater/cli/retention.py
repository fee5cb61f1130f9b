"""The commands that keep, retire and back up datasets."""

from typing import Any

import click

import headwater
from headwater._util.words import counted, megabytes
from headwater.cli.output import answer, json_option, metadata_option
from headwater.cli.picking import picking


@click.command()
@click.argument("dataset")
@click.argument("names", nargs=-1)
@click.option("--model", metavar="URI", help="Pin the dataset to a model that was trained on it.")
@click.option("--remove", is_flag=True, help="Take the tags off, or release the model's pin.")
@picking("dataset")
@json_option
def tag(dataset: str, names: tuple[str, ...], model: str | None, remove: bool, as_json: bool) -> None:
    """Tag a dataset or an archive, which keeps gc from deleting it, and list its tags and pins."""
    from headwater.checkpoint import Archive
    from headwater.dataset import tags_and_pins

    opened = None if Archive.find(dataset) else headwater.open(dataset)
    tags = headwater.tag(opened or dataset, *names, model=model, remove=remove)
    pins = [it.name for it in tags_and_pins.of(opened.uri) if it.kind == "model"] if opened else []
    lines = [*tags, *(f"Pinned to the model {it}" for it in pins)] or ["It has no tags."]
    answer(as_json, {"tags": tags, "models": pins}, lines)


@click.command()
@click.argument("dataset")
@picking("dataset")
@metadata_option
@json_option
def delete(dataset: str, metadata: str | None, as_json: bool) -> None:
    """Delete one dataset and keep its lineage, unless it is tagged, pinned or linked."""
    done = headwater.delete(dataset, metadata)
    answer(as_json, done, [f"Deleted {done['uri']} ({done['bytes']:,} bytes)."])


@click.command()
@click.argument("root")
@click.option(
    "--keep", type=int, metavar="N", help="Keep the current datasets of each series' newest N spans."
)
@click.option("--superseded", is_flag=True, default=None, help="Delete only superseded datasets.")
@click.option("--older-than", metavar="AGE", help="Delete only what is older, such as 30d.")
@click.option("--min-age", metavar="AGE", help="Delete nothing younger, whatever the other rules say.")
@click.option("--lease-expiry", metavar="AGE", help="When a silent run counts as dead.  [default: 24h]")
@metadata_option
@click.option("--delete", is_flag=True, help="Carry the plan out.")
@json_option
def gc(root: str, as_json: bool, **options: Any) -> None:
    """Show which datasets, archives and abandoned files would be deleted, and with --delete do it."""
    plan = headwater.gc(root, **options)
    verb = "deleted" if plan["deleted"] else "delete"
    lines = [f"{'keep':<8}{it['uri']}  ({it['reason']})" for it in plan["keep"]]
    lines += [f"{verb:<8}{it['uri']}  ({it['kind']}, {it['bytes']:,} bytes)" for it in plan["delete"]]
    size = f"{megabytes(sum(it['bytes'] for it in plan['delete']))} MB"
    if not plan["delete"]:
        lines.append("There is nothing to delete.")
    else:
        lines.append(f"Freed {size}." if plan["deleted"] else f"Nothing was deleted. --delete frees {size}.")
    answer(as_json, plan, lines)


@click.command()
@click.argument("source")
@click.argument("target")
@picking("source")
@click.option("--metadata", metavar="FILE", help="A SQLite file to snapshot.  [default: the root's]")
@json_option
def copy(source: str, target: str, metadata: str | None, as_json: bool) -> None:
    """Back up a dataset, an archive or a whole root, into the root TARGET."""
    done = headwater.copy(source, target, metadata)
    copied = f"Copied and verified {counted(done['files'], 'file')} ({megabytes(done['size'])} MB)"
    lines = [f"{copied}; {done['unchanged']:,} were there already.", *done["left_out"]]
    answer(as_json, done, [*lines, f"Output: {done['uri']}"])


COMMANDS = [tag, gc, delete, copy]
