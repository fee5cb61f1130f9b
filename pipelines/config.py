"""The settings of a pipeline."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator, model_validator

from headwater import storage
from headwater.engine.resolve.listing import is_spanned
from headwater.errors import UsageError
from headwater.options.config import IngestConfig
from headwater.options.validation_rules import ValidationRules
from headwater.pipelines.compute import ComputeConfig
from headwater.pipelines.environment import SecretKey, VariableName, refuse_secret_values
from headwater.pipelines.training import TrainingConfig
from headwater.settings import Location, Settings


class ValidationConfig(ValidationRules):
    schema_file: Location | None = Field(default=None, alias="schema")


class Resources(Settings):
    """The limits of the ingest step's container."""

    cpu: float | None = Field(default=None, gt=0)
    memory_gb: float | None = Field(default=None, gt=0)


class PipelineConfig(Settings):
    """What a [pipeline's YAML file](pipeline.md#config) holds. Relative paths start at the working directory.

    `PipelineConfig.parse(mapping)` makes one, and raises `UsageError` for a wrong key or value.
    """

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=63)
    root: Location
    ingest: IngestConfig
    validation: ValidationConfig = Field(default_factory=ValidationConfig)
    training: TrainingConfig | None = None
    metadata: Path | None = None
    runner: Literal["beam", "local"] = "beam"
    cache: bool = True
    beam_pipeline_args: list[str] = Field(default_factory=list)
    report_samples: bool = False
    # Only a compiled pipeline uses these.
    image: str | None = None
    resources: Resources | None = None
    env: dict[VariableName, str] = Field(default_factory=dict)
    secrets: dict[VariableName, SecretKey] = Field(default_factory=dict)
    compute: ComputeConfig | None = None
    project: str | None = None
    region: str | None = None

    @field_validator("root")
    @classmethod
    def _one_spelling(cls, root: str) -> str:
        return storage.normalize(root)

    @field_validator("metadata", mode="before")
    @classmethod
    def _is_local(cls, path: object) -> object:
        if isinstance(path, str) and "://" in path:
            raise ValueError("must be a local path")
        return path

    @field_validator("ingest")
    @classmethod
    def _suits_a_pipeline(cls, ingest: IngestConfig) -> IngestConfig:
        if ingest.output is not None:
            raise ValueError("a pipeline writes under its root, so leave output out")
        if ingest.payload == "proto":
            raise ValueError("Validation cannot read opaque protos. Use ImportExampleGen on its own")
        if ingest.context_columns:
            raise ValueError(
                "Validation cannot read the lists that context_columns makes. Use an ExampleGen on its own"
            )
        if not ingest.statistics:
            raise ValueError("a pipeline validates from the statistics, so leave them on")
        return ingest

    @model_validator(mode="after")
    def _suits_the_steps(self) -> "PipelineConfig":
        if self.root_scheme not in (None, "s3", "gs"):
            raise ValueError("root must be a local path, or start with s3://, gs:// or minio://")
        if twice := sorted(self.env.keys() & self.secrets.keys()):
            raise ValueError(f"{twice[0]} is under both env and secrets. Keep one of the two.")
        refuse_secret_values(self.env, [self.ingest.password_env, self.ingest.token_env])
        return self

    @model_validator(mode="after")
    def _can_train(self) -> "PipelineConfig":
        if not (training := self.training):
            return self
        if not {"train", "eval"} <= set(names := self.ingest.split_names):
            raise ValueError(
                f"Training needs splits named train and eval, and ingest makes {', '.join(names)}."
            )
        if training.window and self.ingest.service:
            raise ValueError(
                "training.window is for files and tables. Leave it out, and have the query select the days."
            )
        if training.window and not is_spanned(self.ingest):
            raise ValueError(
                "training.window needs spans: under ingest, give a pattern with {SPAN} or a date, "
                "or a table's span_column."
            )
        if training.window and (self.ingest.window != 1 or not self.ingest.incremental):
            raise ValueError(
                "training.window is made of the spans that ingest converts one by one, so under ingest set "
                "incremental and leave window out."
            )
        if (
            training.transform
            and self.ingest.payload == "sequence_example"
            and not self.validation.schema_file
        ):
            raise ValueError(
                "Transform reads SequenceExamples only by a schema with tensor representations. "
                "Give one as validation.schema, or set training.transform to false."
            )
        return self

    @property
    def step_image(self) -> str | None:
        return self.image or (self.compute.image if self.compute else None)

    @property
    def store_root(self) -> str:
        """minio:// is Kubeflow's name for its own S3 store."""
        return re.sub("^minio://", "s3://", self.root)

    @property
    def root_scheme(self) -> str | None:
        scheme, separator, _ = self.store_root.partition("://")
        return scheme if separator else None

    @property
    def metadata_path(self) -> Path:
        if self.root_scheme and self.metadata is None:
            raise UsageError("With the root in an object store, set metadata to a local path for SQLite.")
        return (self.metadata or Path(self.root, "metadata.sqlite")).absolute()

    @property
    def log_path(self) -> Path:
        return (self.metadata_path.parent if self.root_scheme else Path(self.root)) / "pipeline.log"
