"""A plain TFRecordWriter loop over class folders. It neither splits, shuffles nor checks for truncation."""

import io
from pathlib import Path

import tensorflow as tf
from PIL import Image

PACKAGES = ("tensorflow", "pillow")


def _bytes(value: bytes) -> tf.train.Feature:
    return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))


def _int(value: int) -> tf.train.Feature:
    return tf.train.Feature(int64_list=tf.train.Int64List(value=[value]))


def run(source: Path, output: Path) -> None:
    (output / "Split-train").mkdir(parents=True)
    with tf.io.TFRecordWriter(str(output / "Split-train" / "data.gz"), "GZIP") as writer:
        for label, folder in enumerate(sorted(source.iterdir())):
            for file in folder.iterdir():
                data = file.read_bytes()
                image = Image.open(io.BytesIO(data))
                features = {
                    "image": _bytes(data),
                    "format": _bytes(str(image.format).lower().encode()),
                    "height": _int(image.height),
                    "width": _int(image.width),
                    "path": _bytes(f"{folder.name}/{file.name}".encode()),
                    "label": _int(label),
                    "label_name": _bytes(folder.name.encode()),
                }
                example = tf.train.Example(features=tf.train.Features(feature=features))
                writer.write(example.SerializeToString())
