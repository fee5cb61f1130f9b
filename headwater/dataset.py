"""A published dataset."""

from dataclasses import dataclass, field
from typing import Any

from headwater import storage
from headwater.errors import DataError, UsageError, suggest
from headwater.manifest import FILE_NAME, Manifest, statistics_path


@dataclass(frozen=True)
class Dataset:
    """A folder laid out as TFX's Examples artifact. `reused` says that an earlier run wrote it."""

    uri: str
    manifest: Manifest = field(repr=False)
    reused: bool = False

    @classmethod
    def find(cls, uri: str, reused: bool = False) -> "Dataset | None":
        location = storage.join(uri, FILE_NAME)
        data = storage.read_whole(location)
        return None if data is None else cls(uri, Manifest.from_bytes(data, location), reused)

    @property
    def id(self) -> str:
        return self.manifest.id

    @property
    def span(self) -> int:
        return self.manifest.span

    @property
    def version(self) -> int | None:
        return self.manifest.version

    @property
    def rows(self) -> dict[str, int]:
        return dict(self.manifest.rows)

    def files(self, split: str) -> list[str]:
        """The split's shards in order, as `tf.data.TFRecordDataset(files, "GZIP")` takes them."""
        if split not in self.rows:
            raise UsageError(f"The dataset has no split {split!r}. {suggest(split, self.rows)}")
        return [storage.join(self.uri, shard.path) for shard in self.manifest.shards if shard.split == split]

    def statistics(self, split: str) -> Any:
        """The split's DatasetFeatureStatisticsList, as TFDV's functions take it."""
        from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatisticsList

        self.files(split)
        if not self.manifest.statistics:
            raise UsageError("The dataset was written with statistics off. Ingest it again with them on.")
        if (data := storage.read_whole(uri := storage.join(self.uri, statistics_path(split)))) is None:
            raise DataError(f"{uri} is missing.")
        return DatasetFeatureStatisticsList.FromString(data)

    def facts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("uri", "id", "span", "version", "rows")}

    def to_json(self) -> dict[str, Any]:
        return (
            self.facts()
            | {"reused": self.reused}
            | self.manifest.model_dump(
                mode="json", include={"features", "skipped", "notes", "rows_set_aside"}
            )
        )
