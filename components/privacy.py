"""Statistics, schemas and vocabularies show a dataset's values, so they are kept as private as it is."""

from collections.abc import Iterable
from itertools import chain

from tfx import types

from headwater import storage
from headwater.components.job import Inputs
from headwater.storage import permissions


def keep_private(sources: Iterable[types.Artifact], outputs: Inputs) -> None:
    """Whoever cannot enter the folders of `sources` cannot enter those of `outputs` either."""
    folders = [storage.normalize(it.uri) for it in sources]
    for folder in (storage.normalize(it.uri) for it in chain(*outputs.values())):
        permissions.make_folder(folder, limit := permissions.limit_for(folders, folder))
        permissions.narrow(folder, limit)
