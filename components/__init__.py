"""TFX components over the Headwater engine."""

from importlib.util import find_spec

if find_spec("tfx") is None:
    raise ModuleNotFoundError("headwater.components needs TFX: pip install 'headwater[tfx]'", name="tfx")

from headwater.components.example_gen import CsvExampleGen, FileExampleGen, ParquetExampleGen
from headwater.components.lineage import DatasetLineage, LineageLogger

__all__ = ["CsvExampleGen", "DatasetLineage", "FileExampleGen", "LineageLogger", "ParquetExampleGen"]
