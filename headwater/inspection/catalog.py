"""Finds the datasets under an output root or a pipeline root."""

import re

from headwater import commit, storage
from headwater.dataset import Dataset
from headwater.manifest import FILE_NAME
from headwater.parallel import ordered_map

_ARTIFACT = re.compile(rf"[^/.][^/]*/examples/[^/]+(?=/{re.escape(FILE_NAME)}$)")
_REQUESTS = 16


def find_datasets(root: str) -> list[Dataset]:
    """Oldest span first."""
    store = storage.store_for(root)
    workers = _REQUESTS if store.remote else 1
    if names := commit.published_names(root):
        found = ordered_map(lambda name: commit.find(root, name), names, workers)
    else:
        prefix = storage.join(root, "")
        matches = (_ARTIFACT.match(entry.uri.removeprefix(prefix)) for entry in store.list(prefix, 3))
        found = ordered_map(Dataset.find, [prefix + match[0] for match in matches if match], workers)
    return sorted(filter(None, found), key=lambda it: (it.span, it.manifest.created))
