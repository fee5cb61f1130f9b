"""What a dataset's run read, worked out from its manifest, in a form that two runs can be compared by."""

from collections import defaultdict
from typing import Any

from headwater._util.digests import digest
from headwater.dataset.manifest import Manifest
from headwater.options.config import OUTSIDE_IDENTITY
from headwater.options.patterns import Pattern
from headwater.sources.registry import FORMATS

Content = dict[str, str]  # Two runs of a series read other content if they differ in a key that both have.
Files = dict[tuple[str, str], None]  # Paths with fingerprints. A set would lose their order, and sort slowly.

_NOT_CHOICES = (OUTSIDE_IDENTITY | {"input"}) - {"window", "first_span", "schema"}


def options_of(manifest: Manifest) -> dict[str, Any]:
    """The options that tell apart datasets of the same content."""
    return {name: value for name, value in manifest.config.items() if name not in _NOT_CHOICES}


def content_of(manifest: Manifest) -> Content:
    name = manifest.config.get("format")
    suffix = f" {name}" if name in FORMATS and FORMATS[name].has_classes else ""
    is_listed = any(it.path_option in manifest.config for it in FORMATS.values())
    # Of a table, `where` leaves files out, and only its log says which span a file belongs to.
    is_partial = manifest.snapshot and ("where" in manifest.config or len(manifest.spans) > 1)
    if manifest.inputs and not (is_listed or is_partial) and (spans := _files_by_span(manifest)):
        # Reading a folder as images takes other files from it than reading it as tables does.
        return {f"{span}{suffix}": digest(sorted(files)) for span, files in spans.items()}
    # The id stands for the rows, but also for the options and the rules. Only their count does not.
    making = digest([manifest.spans, options_of(manifest), manifest.rules_version])
    content = {f"{manifest.span} {making}": manifest.id}
    return content if manifest.inputs else content | {str(manifest.span): f"{manifest.rows_read} rows"}


def _files_by_span(manifest: Manifest) -> dict[int, Files] | None:
    """None for a window whose files its patterns do not place."""
    config = manifest.config
    spans: dict[int, Files] = defaultdict(dict)
    texts = {None: config["pattern"]} if "pattern" in config else config.get("input_split", {})
    patterns = {split: Pattern(text) for split, text in texts.items() if len(manifest.spans) > 1}
    root, span = config.get("input", ""), manifest.span
    for file in manifest.inputs:
        path = file.uri.removeprefix(root).lstrip("/")
        if patterns:
            if not (match := file.split in patterns and patterns[file.split].match(path)):
                return None
            span = match.span
        spans[span][path, file.fingerprint] = None
    return spans
