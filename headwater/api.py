"""The Python functions."""

import os
import sys
from typing import Any

from headwater import storage
from headwater.config import IngestConfig
from headwater.dataset import Dataset
from headwater.errors import DataError, UsageError
from headwater.progress import progress_bar
from headwater.resolve import resolve
from headwater.run import publish


def ingest(input: str | os.PathLike[str], output: str | os.PathLike[str], **options: Any) -> Dataset:
    """Converts `input` to a dataset under the root `output`. docs/options.md lists the options."""
    return ingest_config(IngestConfig.parse({"input": input, "output": output, **options}))


def ingest_config(config: IngestConfig) -> Dataset:
    if config.output is None:
        raise UsageError("Give an output: the folder that is to hold the dataset.")
    with progress_bar(shown=sys.stderr is not None and sys.stderr.isatty()) as progress:
        return publish(resolve(config), storage.normalize(config.output), progress)


def open(uri: str | os.PathLike[str]) -> Dataset:
    """The dataset in the folder `uri`."""
    folder = storage.normalize(uri)
    if dataset := Dataset.find(folder):
        return dataset
    raise DataError(f"{folder} is not a dataset: it has no manifest.json. Give the uri that ingest returned.")
