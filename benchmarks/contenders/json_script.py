"""The expert's script for JSON Lines: Arrow's reader, tfx-bsl's encoder and TensorFlow's writer."""

from pathlib import Path

import pyarrow.json

from benchmarks.contenders.script import write_examples

PACKAGES = ("tfx-bsl",)


def run(source: Path, output: Path) -> None:
    (file,) = source.iterdir()
    write_examples(pyarrow.json.read_json(file), output)
