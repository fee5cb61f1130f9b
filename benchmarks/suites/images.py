"""Small JPEGs in class folders: Headwater, and the loop that tutorials teach."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.datasets import Data, data_folder
from benchmarks.harness import Comparison, Entry

_CLASSES, _SIDE = 10, 64


def jpegs(rows: int) -> Data:
    """Smooth random pictures of 64 by 64 pixels, about 2 kB each."""
    path = data_folder() / f"jpegs-{rows}"
    if not path.exists():
        random = np.random.default_rng(0)
        with tempfile.TemporaryDirectory(dir=data_folder()) as scratch:
            for row in range(rows):
                folder = Path(scratch, "images", f"class-{row % _CLASSES}")
                folder.mkdir(parents=True, exist_ok=True)
                coarse = Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8))
                coarse.resize((_SIDE, _SIDE)).save(folder / f"{row}.jpg", quality=85)
            Path(scratch, "images").rename(path)
    return Data(path, rows)


ENTRIES = [
    Entry("Headwater function", "function", {"statistics": False}),
    Entry("TFRecordWriter loop", "image_loop", peer=True),
]

COMPARISONS = [Comparison("Small JPEGs", ENTRIES, jpegs, 50_000)]
