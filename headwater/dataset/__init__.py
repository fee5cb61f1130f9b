"""A published dataset."""

import datetime
import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from headwater import storage
from headwater.dataset.manifest import FILE_NAME, Manifest, Shard, statistics_path
from headwater.errors import DataError, UsageError, suggest
from headwater.options.ranges import to_date


@dataclass(frozen=True)
class Dataset:
    """A published dataset: a folder laid out as TFX's Examples artifact.

    `headwater.ingest` and `headwater.open` return one. In a notebook it displays its report.

    Attributes:
        uri: The folder.
        manifest: What [manifest.json](stored-formats.md#manifestjson-format-1) holds.
        reused: Whether an earlier run wrote it.
        state: "current" or "superseded" if it was found through its root, and otherwise None.
    """

    uri: str
    manifest: Manifest = field(repr=False)
    reused: bool = False
    state: str | None = field(default=None, compare=False)

    @classmethod
    def find(cls, uri: str, reused: bool = False) -> "Dataset | None":
        location = storage.join(uri, FILE_NAME)
        data = storage.read_whole(location)
        return None if data is None else cls(uri, Manifest.from_bytes(data, location), reused)

    @property
    def id(self) -> str:
        """A digest of the inputs and of the options that change the output."""
        return self.manifest.id

    @property
    def span(self) -> int:
        """The number of the day or batch that it holds; 0 if the input has no spans."""
        return self.manifest.span

    @property
    def date(self) -> datetime.date | None:
        """The span as a day, if the pattern, the query or the table's `span_column` takes it for one."""
        config = self.manifest.config
        texts = [config.get("pattern", ""), config.get("query", ""), *config.get("input_split", {}).values()]
        is_day = any("{YYYY}" in it or "@span_" in it for it in texts)
        if column := config.get("span_column"):
            name = config.get("rename", {}).get(column, column)
            is_day = self.manifest.time_types().get(name) in ("date", "timestamp")
        return to_date(self.span) if is_day else None

    @property
    def version(self) -> int | None:
        """The span's version, if the pattern has `{VERSION}`."""
        return self.manifest.version

    @property
    def rows(self) -> dict[str, int]:
        """The number of rows in each split."""
        return dict(self.manifest.rows)

    def files(self, split: str | Sequence[str], *more: str) -> list[str]:
        """The shards of one split or several, in order, for `tf.data.TFRecordDataset(files, "GZIP")`.

        Args:
            split: A split's name, or a list of names.
            *more: The names of further splits.

        Returns:
            The shards' paths or URIs.

        Raises:
            UsageError: The dataset has no such split.
        """
        return [storage.join(self.uri, it.path) for it in shards_of(self, [*split_names(split), *more])]

    def statistics(self, split: str) -> Any:
        """The split's DatasetFeatureStatisticsList, as TFDV's functions take it.

        Args:
            split: The split's name.

        Raises:
            UsageError: There is no such split, or the dataset was written with statistics off.
            DataError: Their file is missing.
        """
        from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatisticsList

        self.files(split)
        if not self.manifest.statistics:
            raise UsageError("The dataset was written with statistics off. Ingest it again with them on.")
        if (data := storage.read_whole(uri := storage.join(self.uri, statistics_path(split)))) is None:
            raise DataError(f"{uri} is missing.")
        return DatasetFeatureStatisticsList.FromString(data)

    def require_examples(self) -> None:
        config = self.manifest.config
        if config.get("payload") in ("proto", "sequence_example") or config.get("context_columns"):
            raise UsageError(
                "The dataset's records are not Examples, so they do not form a table. "
                "Parse the shards that files(split) names."
            )

    def to_arrow(self, split: str | None = None, rows: int | None = None) -> Any:
        """The first `rows` of one split, or of all splits in turn, as an Arrow table.

        A feature that was no list in the source has one value a row. Text is `binary`.

        Args:
            split: The split to read. By default all splits, one after another.
            rows: How many rows to read from the start. By default all.

        Raises:
            UsageError: There is no such split, or the records are not Examples.
        """
        import headwater

        return headwater.to_arrow(self, split, rows)

    def to_pandas(self, split: str | None = None, rows: int | None = None) -> Any:
        """The same rows as `to_arrow`, as a DataFrame with text decoded. Needs the `pandas` extra.

        Args:
            split: The split to read. By default all splits, one after another.
            rows: How many rows to read from the start. By default all.

        Raises:
            UsageError: There is no such split, or the records are not Examples.
        """
        import headwater

        return headwater.to_pandas(self, split, rows)

    def batches(self, split: str | Sequence[str] = "train", batch_size: int = 256, **options: Any) -> Any:
        """Shuffled batches for training, as `headwater.batches` gives them.

        Args:
            split: A split's name, or a list of names.
            batch_size: The rows in a batch.
            **options: Those of `headwater.batches`.

        Returns:
            A loader. Each loop over it reads the next epoch.
        """
        import headwater

        return headwater.batches(self, split, batch_size, **options)

    def to_torch(self, split: str | Sequence[str] = "train", batch_size: int = 256, **options: Any) -> Any:
        """The same batches for PyTorch, as `headwater.to_torch` gives them.

        Args:
            split: A split's name, or a list of names.
            batch_size: The rows in a batch.
            **options: Those of `headwater.batches`.

        Returns:
            An `IterableDataset` of whole batches.
        """
        import headwater

        return headwater.to_torch(self, split, batch_size, **options)

    def to_tf_dataset(
        self, split: str | Sequence[str] = "train", batch_size: int = 256, **options: Any
    ) -> Any:
        """Batches for TensorFlow, as `headwater.to_tf_dataset` gives them.

        Args:
            split: A split's name, or a list of names.
            batch_size: The rows in a batch.
            **options: Those of `headwater.to_tf_dataset`.

        Returns:
            A `tf.data.Dataset` of batches, in the form that `feature_spec` gives.
        """
        import headwater

        return headwater.to_tf_dataset(self, split, batch_size, **options)

    def feature_spec(self) -> dict[str, Any]:
        """A spec for `tf.io.parse_example`, as `headwater.feature_spec` gives it.

        Returns:
            An entry for each feature. It is dense where all rows have the same length, and otherwise ragged.
        """
        import headwater

        return headwater.feature_spec(self)

    def _repr_html_(self) -> str:
        import headwater

        # The frame keeps the page's styles from the notebook, and the notebook from the page.
        return (
            '<iframe sandbox="" title="Dataset report" style="width:100%;height:640px;border:0" '
            f'srcdoc="{html.escape(headwater.report(self))}"></iframe>'
        )

    def facts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("uri", "id", "span", "version", "rows")}

    def to_json(self) -> dict[str, Any]:
        """What `headwater ingest --json` prints."""
        shown = {
            "features",
            "skipped",
            "notes",
            "rows_set_aside",
            *["segments"] * bool(self.manifest.segments),
        }
        return self.facts() | {"reused": self.reused} | self.manifest.model_dump(mode="json", include=shown)


def split_names(split: str | Sequence[str]) -> list[str]:
    return [split] if isinstance(split, str) else list(split)


def shards_of(dataset: Dataset, splits: Sequence[str]) -> list[Shard]:
    for split in splits:
        if split not in dataset.rows:
            raise UsageError(f"The dataset has no split {split!r}. {suggest(str(split), dataset.rows)}")
    return [it for split in dict.fromkeys(splits) for it in dataset.manifest.shards if it.split == split]
