"""What a user should know of a run, in sentences."""

from headwater._util.words import counted
from headwater.dataset.manifest import Manifest

_MOST_REMARKS = 10
_REASONS = {"filtered": "filtered by where", "sampled_out": "not in the sample", "repeated": "repeated"}


def _capped(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_REMARKS
    return lines[:_MOST_REMARKS] + [f"... and {more:,} more like these in the manifest"] * (more > 0)


def remarks(manifest: Manifest) -> list[str]:
    """Whatever was rounded, dropped or passed over."""
    rounded = [
        f"{it.name}: rounding changed {counted(it.rounded, 'value')}, by {it.worst_error:g} at worst. "
        "Declare the column as text to keep every digit."
        for it in manifest.features
        if it.rounded
    ]
    markers = [
        f"{it.name}: read {counted(it.null_markers, 'cell')} such as NA or ? as missing."
        for it in manifest.features
        if it.null_markers
    ]
    bare = [f"Dropped {counted(manifest.bare_rows, 'row')} of bare separators."] * bool(manifest.bare_rows)
    bare += [f"Set {counted(manifest.rows_set_aside, 'bad row')} aside, in rejects.jsonl."] * bool(
        manifest.rows_set_aside
    )
    return (
        _capped(rounded)
        + _capped(markers)
        + _capped(manifest.notes)
        + bare
        + _capped([f"Skipped {it}" for it in manifest.skipped])
    )


def row_account(manifest: Manifest) -> str | None:
    """What became of the rows that were read, where an option left some out."""
    counts = {"set aside": manifest.rows_set_aside} if manifest.rows_set_aside else {}
    counts |= {
        words: manifest.rows_left_out[it] for it, words in _REASONS.items() if it in manifest.rows_left_out
    }
    parts = {"kept": manifest.rows_read - sum(counts.values()), **counts}
    told = ", ".join(f"{count:,} {words}" for words, count in parts.items())
    return f"Read {counted(manifest.rows_read, 'row')}: {told}." if manifest.rows_left_out else None
