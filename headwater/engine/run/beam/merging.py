"""The steps that add up the stretches' summaries, in the tree of `SummaryTree`, and decide what follows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from headwater._util.parallel import ordered_map
from headwater.engine.merge.boundaries import FilesRead
from headwater.engine.merge.results import MergedResults
from headwater.engine.merge.summaries import BRANCHES, LEVELS, Summary
from headwater.engine.publish.results import Result
from headwater.engine.run.beam import census, writing
from headwater.engine.run.beam.messages import Mail, Message
from headwater.engine.run.beam.scratch import Place, Scratch
from headwater.engine.run.beam.work import Whole
from headwater.engine.run.passes import Pass, after
from headwater.errors import HeadwaterError

_LOADERS = 2


class Node(NamedTuple):
    """The summary of some stretches."""

    level: int
    first: int
    stretches: int
    summary: Place


class Tree(NamedTuple):
    scratch: Scratch
    levels: int


class Followed(NamedTuple):
    """What a section's files came to."""

    first_uri: str
    files: FilesRead


def merge_levels(stretches: int | None) -> int:
    """The steps that come between the stretches and the decision."""
    return sum(stretches is None or stretches > BRANCHES**it for it in range(1, LEVELS))


def upwards(tree: Tree, node: Node) -> Iterator[Message]:
    if node.level == tree.levels:
        yield Message("decide", 0, node, node.first)
        return
    step, task = f"merge{node.level + 1}", node.first // BRANCHES ** (node.level + 1)
    yield Message(step, task, node, node.first)
    yield Message(step, task, tree)


def _total(nodes: Sequence[Node]) -> Summary:
    total = Summary()
    for summary in ordered_map(lambda it: it.summary.value(), nodes, _LOADERS):
        total.add(summary)
    return total


def merge(mail: Mail) -> Iterator[Message]:
    (tree,), nodes = mail.all(Tree), mail.all(Node)
    total = _total(nodes)
    with tree.scratch.create() as file:
        place = file.add_value(total)
    yield from upwards(
        tree, Node(nodes[0].level + 1, nodes[0].first, sum(it.stretches for it in nodes), place)
    )


def decide(mail: Mail) -> Iterator[Message]:
    if not (whole := mail.first(Whole)):
        return
    job, work, nodes, files = whole.job, whole.work, mail.all(Node), FilesRead()
    if job.inputs and sum(it.stretches for it in nodes) != work.layout.stretches:
        raise HeadwaterError("The runner lost the results of some tasks.")
    for section in mail.all(Followed):
        files.add(section.files, work.source, section.first_uri)
    merged = MergedResults(files, _total(nodes))
    if not isinstance(following := after(job, work.current, merged, judge=lambda *_: {}), Pass):
        yield from writing.start(whole, Result(following, merged, []))
        return
    again = whole._replace(work=replace(work, current=following, passes_done=work.passes_done + 1))
    yield from again.start_pass() if following.verdicts is None else census.start(work, again)
