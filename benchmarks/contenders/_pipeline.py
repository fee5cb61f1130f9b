"""Runs one component as a TFX pipeline, the same way for ours and for stock."""

from pathlib import Path

from tfx.dsl.components.base.base_node import BaseNode
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.metadata import sqlite_metadata_connection_config
from tfx.orchestration.pipeline import Pipeline


def run_alone(component: BaseNode, root: Path) -> None:
    metadata = sqlite_metadata_connection_config(str(root / "metadata.sqlite"))
    LocalDagRunner().run(
        Pipeline("benchmark", str(root), metadata_connection_config=metadata, components=[component])
    )
