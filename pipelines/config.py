"""The settings of a pipeline."""

from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from headwater.config import IngestConfig
from headwater.settings import Settings


class PipelineConfig(Settings):
    """What a pipeline's YAML file holds. Relative paths start at the working directory."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=63)
    root: Path
    ingest: IngestConfig
    metadata: Path | None = None
    runner: Literal["beam", "local"] = "beam"
    cache: bool = True
    beam_pipeline_args: list[str] = Field(default_factory=list)

    @field_validator("root", "metadata", mode="before")
    @classmethod
    def _is_local(cls, path: object) -> object:
        if isinstance(path, str) and "://" in path:
            raise ValueError("must be a local path")
        return path

    @field_validator("ingest")
    @classmethod
    def _has_no_output(cls, ingest: IngestConfig) -> IngestConfig:
        if ingest.output is not None:
            raise ValueError("a pipeline writes under its root, so leave output out")
        return ingest

    @property
    def metadata_path(self) -> Path:
        return (self.metadata or self.root / "metadata.sqlite").absolute()

    @property
    def log_path(self) -> Path:
        return (self.root / "pipeline.log").absolute()
