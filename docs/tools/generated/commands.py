"""The page of commands, from click."""

import inspect
from collections.abc import Iterator

import click

from headwater.cli import headwater
from headwater.cli.flags import CommandWithOptions

from .markdown import code, escaped, joined, table

_INTRODUCTION = """# Commands

Each command prints a summary for people, and most print JSON with `--json`.
DATASET is a dataset's folder, or a root, which means the current dataset of its latest span.

| Exit status | Meaning | In Python |
|---|---|---|
| 0 | Done | |
| 1 | Bad data, a failing store or a stopped span | `HeadwaterError`, or its subclass `DataError` |
| 2 | A wrong call | `UsageError`, also a `HeadwaterError` |

A failed run publishes nothing."""


def _contexts(context: click.Context) -> Iterator[click.Context]:
    if not isinstance(group := context.command, click.Group):
        yield context
        return
    for name in group.list_commands(context):
        yield from _contexts(click.Context(group.get_command(context, name), context, name))


def _row(flag: click.Option, context: click.Context) -> list[str]:
    names = ", ".join(f"`{it}`" for it in flag.opts + flag.secondary_opts)
    value = "" if flag.is_flag else code(flag.metavar or flag.make_metavar(context).strip("[]"))
    return [names, value, escaped(flag.get_help_record(context)[1])]


def _section(context: click.Context) -> list[str]:
    command = context.command
    flags = [_row(it, context) for it in command.params if isinstance(it, click.Option) and not it.hidden]
    return [
        f"## {context.command_path}",
        f"```text\n{' '.join([context.command_path, *command.collect_usage_pieces(context)])}\n```",
        escaped(inspect.cleandoc(command.help or "")),
        table(["Flag", "Value", "Effect"], flags),
        "Each of the [options](options.md) is a flag too." * isinstance(command, CommandWithOptions),
        escaped(command.epilog or ""),
    ]


def page() -> str:
    contexts = _contexts(click.Context(headwater, info_name="headwater"))
    return joined([_INTRODUCTION, *(part for it in contexts for part in _section(it))])
