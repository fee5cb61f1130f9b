"""Makes a dataset of segments, and converts only those that its root lacks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain

from headwater import storage
from headwater.dataset import commit
from headwater.dataset.manifest import Manifest, Segment, Shard
from headwater.dataset.names import name_of
from headwater.engine.encode.evidence import TypeEvidence, merge_into
from headwater.engine.encode.schema import Schema
from headwater.engine.merge.boundaries import FilesRead
from headwater.engine.merge.results import MergedResults
from headwater.engine.merge.summaries import SummaryTree
from headwater.engine.plan import given_for
from headwater.engine.publish.checks import check_no_split_is_empty, settle
from headwater.engine.publish.privacy import make_folder_for
from headwater.engine.publish.results import Result, write_companions
from headwater.engine.resolve.job import Job
from headwater.engine.run import threads
from headwater.engine.run.progress import Progress
from headwater.engine.segments import finding
from headwater.engine.segments.grouping import SegmentJob, segment_jobs
from headwater.engine.segments.schema import Rules, SegmentSchema, difference, rules_of
from headwater.engine.segments.sharing import Sharing
from headwater.engine.segments.stored import WAITING_INDEX, StoredSegment, read_index, seal, write_index
from headwater.engine.write.shards import plan_shards
from headwater.engine.write.writers import write_shard, writer_for
from headwater.errors import StorageError, UsageError
from headwater.storage import leases

_ROUNDS = 8
_NEW, _LOST = "new or changed files", "the stored ones were gone or damaged"


def run(job: Job, root: str, folder: str, progress: Progress) -> Manifest:
    source = job.prepared_source()
    parts, stock = segment_jobs(job, source), _Stock(job, root, folder, progress)
    for _ in range(_ROUNDS):  # gc may take a segment between our finding it and sharing it.
        with Sharing(folder, job.config.shuffle) as sharing:
            chosen = stock.settled(parts, sharing.start)
            files, tree = FilesRead(), SummaryTree()
            for part, segment in zip(parts, chosen, strict=True):
                files.add(segment.merged.files, source, part.inputs[0].uri)
                tree.add(segment.merged.summary)
            merged = MergedResults(files, tree.total())
            schema = settle(job, merged, Schema(merged.summary.evidence, given_for(job)))
            check_no_split_is_empty(job, [shard for it in chosen for shard in it.shards])
            shared, lost = sharing.finish(chosen, merged)
        if not lost:
            break
        stock.forget(lost)
        storage.store_for(folder).remove_folder(folder)
        make_folder_for(job, folder)
    else:
        raise _restless(root)

    write_index(folder, shared)
    write_companions(job, folder, schema, merged)
    shards = [it for split in job.config.split_names for it in _shards_of(job, schema, split, shared, folder)]
    records = [
        Segment(
            id=it.id,
            key=it.key,
            spans=list(it.merged.summary.span_columns),
            files=len(part.inputs),
            rows=sum(shard.rows for shard in it.shards),
            converted=stock.reasons.get(it.key),
        )
        for part, it in zip(parts, shared, strict=True)
    ]
    return Result(schema, merged, shards).manifest(job).model_copy(update={"segments": records})


def _restless(root: str) -> StorageError:
    return StorageError(f"Cannot keep segments in {root}: they keep being removed. Run again without gc.")


def _shards_of(
    job: Job, schema: Schema, split: str, segments: Sequence[StoredSegment], folder: str
) -> list[Shard]:
    """TFX fails on a split without a file, so an empty split gets an empty shard."""
    if shards := [shard for it in segments for shard in it.shards if shard.split == split]:
        return sorted(shards, key=lambda it: it.path)
    (empty,) = plan_shards(job.config, {split: []})
    return [write_shard(writer_for(job.config, schema.kinds), folder, empty, [])]


class _Stock:
    """The stored segments that a job might use. It looks for more, and converts, only as needed."""

    def __init__(self, job: Job, root: str, folder: str, progress: Progress) -> None:
        self._job, self._root, self._folder, self._progress = job, root, folder, progress
        self._found: dict[str, list[StoredSegment]] = defaultdict(list)
        self._lost: set[tuple[str, str]] = set()
        self.reasons: dict[str, str] = {}  # Why each key was converted.

    def forget(self, segments: Sequence[StoredSegment]) -> None:
        self._lost |= {(it.folder, it.key) for it in segments}
        self._found.clear()

    def settled(
        self, parts: Sequence[SegmentJob], on_likely: Callable[[Mapping[int, StoredSegment]], object]
    ) -> list[StoredSegment]:
        """A segment for each part, all of which read their columns as the evidence of all calls for.

        Before new parts are converted, `on_likely` gets those that fit so far, by their places.
        """
        for _ in range(_ROUNDS):
            self._search(parts, lambda it: self._found[it.key])
            whole = self._whole(parts)
            if new := [it for it in parts if not self._found[it.key]]:
                lost = {key for _, key in self._lost}
                self.reasons |= {it.key: _LOST if it.key in lost else _NEW for it in new}
                found = {at: self._found[it.key][0] for at, it in enumerate(parts) if self._found[it.key]}
                if not whole.expression_error:  # Otherwise it may need a column of the new parts.
                    on_likely({at: it for at, it in found.items() if it.rules == self._rules(whole, it)})
                self._convert(new, whole)
                continue
            if whole.expression_error and whole.columns:
                raise whole.expression_error
            fitting = partial(self._fitting, whole)
            self._search(parts, fitting)
            if not (stale := [it for it in parts if not fitting(it)]):
                if not self._whole(parts).reads_like(whole):
                    continue  # The segments that fit have set other rows aside than those that were asked.
                return [self._found[it.key][0] for it in parts]
            for part in stale:
                old = self._found[part.key][0]
                self.reasons.setdefault(part.key, difference(old.rules, self._rules(whole, old)))
            self._convert(stale, whole)
        raise _restless(self._root)

    def _whole(self, parts: Sequence[SegmentJob]) -> Schema:
        evidence: TypeEvidence = {}
        for segment in (found[0] for it in parts if (found := self._found[it.key])):
            merge_into(evidence, segment.merged.summary.evidence)
        return Schema(evidence, given_for(self._job))

    def _rules(self, whole: Schema, segment: StoredSegment) -> Rules:
        summary = segment.merged.summary
        return rules_of(self._job, SegmentSchema(summary.evidence, whole, self._job.config), summary)

    def _fitting(self, whole: Schema, part: SegmentJob) -> bool:
        """Moves the one that fits to the front."""
        found = self._found[part.key]
        fits = next((at for at, it in enumerate(found) if it.rules == self._rules(whole, it)), None)
        if fits:
            found.insert(0, found.pop(fits))
        return fits is not None

    def _search(self, parts: Sequence[SegmentJob], is_served: Callable[[SegmentJob], object]) -> None:
        if not (lacking := {it.key: it for it in parts if not is_served(it)}):
            return
        wanted = {it.span_of(it.inputs[0]) for it in lacking.values()}
        for segments in chain(
            [finding.waiting(self._root)], finding.published(self._root, self._job.series, wanted)
        ):
            for it in segments:
                if it.key in lacking and (it.folder, it.key) not in self._lost and it.folder != self._folder:
                    self._found[it.key].append(it)
                    if is_served(lacking[it.key]):
                        del lacking[it.key]
            wanted.intersection_update(it.span_of(it.inputs[0]) for it in lacking.values())

    def _convert(self, parts: Sequence[SegmentJob], whole: Schema) -> None:
        """An expression may need a column that only other segments have, so its refusal waits for those."""
        config, refusals, had = self._job.config, [], sum(map(len, self._found.values()))
        for batch in [parts] if config.uses_beam else ([it] for it in parts):
            try:
                with ExitStack() as stack:
                    self._drive({stack.enter_context(self._attempt(it)): it for it in batch}, whole)
            except UsageError as error:
                if not (config.where or config.derive):
                    raise
                refusals.append(error)
            for segment in (found[0] for it in batch if (found := self._found[it.key])):
                merge_into(evidence := dict(whole.evidence), segment.merged.summary.evidence)
                whole = whole.with_evidence(evidence)  # A better guess for the next.
        if refusals and sum(map(len, self._found.values())) == had:
            raise refusals[0]

    def _drive(self, parts: Mapping[str, SegmentJob], whole: Schema) -> None:
        if self._job.config.uses_beam:
            from headwater.engine.run.beam.chain import run_segments

            run_segments(parts, whole, self._folder, self._progress)
        else:
            for folder, part in parts.items():
                seal(part, folder, threads.run(part, folder, self._progress, whole))

    @contextmanager
    def _attempt(self, part: SegmentJob) -> Iterator[str]:
        """A folder that keeps its lease once its segment is finished. The next run finds it by that."""
        folder = commit.attempt_folder(self._root, name_of(part.span, part.key))
        try:
            with leases.kept(folder, is_released=False):
                make_folder_for(part, folder)
                yield folder
        finally:
            with suppress(StorageError):  # Any failure before this is the one to report.
                if finished := read_index(folder, WAITING_INDEX):
                    self._found[part.key][:0] = finished
                else:
                    storage.store_for(folder).remove_folder(folder)
                    leases.release(folder)
