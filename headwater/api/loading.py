"""The functions that feed training. Each imports its own libraries."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from headwater import storage
from headwater.api import Location
from headwater.api.datasets import open
from headwater.dataset import Dataset, split_names
from headwater.errors import UsageError

if TYPE_CHECKING:
    from headwater.loader.batches import Epochs, Loader


def _epochs(source: Any, split: str | Sequence[str] | None, options: Mapping[str, Any]) -> "Epochs":
    from headwater.loader.batches import Epochs
    from headwater.loader.options import LoaderOptions

    parsed, is_one = LoaderOptions.parse(options), isinstance(source, Dataset | str | os.PathLike)
    if is_one and (
        split is not None or isinstance(source, Dataset) or Dataset.find(storage.normalize(source))
    ):
        return Epochs.of_dataset(open(source), split_names("train" if split is None else split), parsed)
    if split is not None:
        raise UsageError(
            "Only a dataset has splits. Leave out split, and name the files of the one you want."
        )
    return Epochs.of_files([storage.normalize(it) for it in ([source] if is_one else source)], parsed)


def batches(
    source: Dataset | Location | Sequence[Location],
    split: str | Sequence[str] | None = None,
    batch_size: int = 256,
    *,
    columns: Sequence[str] | None = None,
    shuffle: bool = True,
    seed: int = 0,
    epoch: int = 0,
    rank: int = 0,
    world_size: int = 1,
    drop_last: bool = False,
    format: Literal["numpy", "arrow", "torch"] = "numpy",
    fill: Mapping[str, Any] | None = None,
    pad: Mapping[str, int | None] | Sequence[str] = (),
    cache_dir: Location | None = None,
    cache_size: int | str = "10GB",
) -> "Loader":
    """Streams batches for training, from a dataset or from any TFRecord files of Examples.

    Args:
        source: A dataset; or files, plain or gzipped, as paths, URIs, folders or patterns such as `train/*`.
        split: A dataset's split, or a list of them. The default is "train". With it, `source` may be a root.
        batch_size: The rows in a batch of one rank.
        columns: The features to decode. The default is all.
        shuffle: Whether each epoch has a random order. Otherwise rows come as they are stored.
        seed: Fixes the order of every epoch. All ranks need the same one.
        epoch: The epoch of the first loop.
        rank: This process's number among those that share the rows.
        world_size: How many processes share the rows.
        drop_last: Leaves out the rows that do not fill a batch on every rank.
        format: A batch is a dict of NumPy arrays, a dict of PyTorch tensors, or an Arrow record batch.
        fill: For some columns, the value that stands for a missing one and that pads.
        pad: The list columns to pad, each with its width, or None for the longest row of the batch.
        cache_dir: Where downloads are kept for later epochs. The default is `~/.cache/headwater/loader`.
        cache_size: The most that this folder holds. 0 keeps nothing.

    Returns:
        A loader with `len`, `epoch`, `set_epoch`, `state_dict` and `load_state_dict`. Each loop over it
        reads the next epoch.

    Raises:
        UsageError: An option is wrong, or the records are not Examples.
        DataError: A file is missing or damaged. A loop raises this too.
    """
    options = {
        name: it for name, it in locals().items() if name not in ("source", "split") and it is not None
    }
    from headwater.loader.batches import Loader

    return Loader(_epochs(source, split, options))


def to_torch(
    source: Dataset | Location | Sequence[Location],
    split: str | Sequence[str] | None = None,
    batch_size: int = 256,
    **options: Any,
) -> Any:
    """The batches of `batches` as a PyTorch dataset, which finds its own rank and worker.

    Args:
        source: As for `batches`.
        split: As for `batches`.
        batch_size: The rows in a batch of one rank.
        **options: Those of `batches`. `rank` and `world_size` default to those of `torch.distributed`.

    Returns:
        An `IterableDataset` of whole batches. Give it to a `DataLoader` with `batch_size=None`.

    Raises:
        UsageError: An option is wrong, or PyTorch is not installed.
    """
    from headwater.loader.pytorch import TorchBatches

    return TorchBatches(_epochs(source, split, {"format": "torch", "batch_size": batch_size} | options))


def to_tf_dataset(
    dataset: Dataset | Location,
    split: str | Sequence[str] = "train",
    batch_size: int = 256,
    *,
    columns: Sequence[str] | None = None,
    label: str | Sequence[str] | None = None,
    shuffle: bool | None = None,
    seed: int = 0,
    cache_dir: Location | None = None,
    cache_size: int | str = "10GB",
) -> Any:
    """A dataset's rows as batches of tensors, in the form that `feature_spec` gives.

    Args:
        dataset: A dataset, its folder or its root.
        split: A split's name, or a list of names.
        batch_size: The rows in a batch.
        columns: The features to decode. The default is all.
        label: A column, or a list of them. Each batch is then a pair, of the other columns and these.
        shuffle: Whether each pass has another random order. By default rows come as they are stored, except
            from an incremental dataset, whose stored rows are shuffled only within each segment.
        seed: Fixes the order of every pass.
        cache_dir: As for `batches`.
        cache_size: As for `batches`.

    Returns:
        A `tf.data.Dataset` of known length.

    Raises:
        UsageError: An option is wrong, the records are not Examples, or TensorFlow is not installed.
    """
    options = {name: it for name, it in locals().items() if name not in ("dataset", "split", "label")}
    from headwater.loader.options import LoaderOptions
    from headwater.loader.tensors import tf_dataset

    manifest = (opened := open(dataset)).manifest
    if shuffle is None:
        options["shuffle"] = bool(manifest.segments) and manifest.config.get("shuffle", True)
    return tf_dataset(opened, split_names(split), LoaderOptions.parse(options), label)


def feature_spec(dataset: Dataset | Location) -> dict[str, Any]:
    """A spec for `tf.io.parse_example` that neither drops nor pads a value.

    Args:
        dataset: A dataset, its folder or its root.

    Returns:
        An entry for each feature. It is dense where all rows have the same length, and otherwise ragged.

    Raises:
        UsageError: The records are not Examples, or TensorFlow is not installed.
    """
    from headwater.loader import specs

    return specs.feature_spec(open(dataset))
