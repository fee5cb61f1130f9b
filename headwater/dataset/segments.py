"""What a run did with the segments of an incremental dataset, in sentences."""

from headwater._util.words import counted
from headwater.dataset.manifest import Manifest, Segment


def segment_lines(manifest: Manifest) -> list[str]:
    by_reason: dict[str | None, list[Segment]] = {}
    for segment in sorted(manifest.segments, key=lambda it: it.converted is not None):
        by_reason.setdefault(segment.converted, []).append(segment)

    def line(reason: str | None, segments: list[Segment]) -> str:
        rows = sum(it.rows for it in segments)
        counts = f"{len(segments):,} of {counted(len(manifest.segments), 'segment')} ({counted(rows, 'row')})"
        return f"Converted {counts}: {reason}." if reason else f"Reused {counts}."

    return [line(*it) for it in by_reason.items()]
