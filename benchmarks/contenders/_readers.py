"""How the best script reads each format: whole, with a native library, into one Arrow table."""

import io
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.contenders._inputs import POINTER, input_of

_BLOCK_BYTES = 16 << 20  # With Arrow's default, a wide table comes in batches of a few rows.


def _csv(file: Path | pa.Buffer) -> pa.Table:
    # A format that matches nothing keeps timestamps as text, as the other contenders do.
    convert = pyarrow.csv.ConvertOptions(strings_can_be_null=True, timestamp_parsers=["never"])
    # Line breaks in values cost Arrow its parallel reading, so only the input that has them pays.
    parse = pyarrow.csv.ParseOptions(newlines_in_values=isinstance(file, Path) and "documents" in file.name)
    return pyarrow.csv.read_csv(file, pyarrow.csv.ReadOptions(block_size=_BLOCK_BYTES), parse, convert)


def _csv_files(files: list[Path]) -> pa.Table:
    """One parse of all the bodies is several times as fast as a parse of each file."""
    first, *others = (file.read_bytes() for file in files)
    return _csv(pa.py_buffer(b"".join([first, *(text.partition(b"\n")[2] for text in others)])))


def _lines(file: Path) -> pa.Table:
    whole_lines = pyarrow.csv.ParseOptions(delimiter="\x1f", quote_char=False)
    return pyarrow.csv.read_csv(file, pyarrow.csv.ReadOptions(column_names=["text"]), whole_lines)


def _parquet(file: Path) -> pa.Table:
    from pyarrow import parquet

    return parquet.read_table(file)


def _avro(file: Path) -> pa.Table:
    import polars

    return polars.read_avro(file).to_arrow()


def _orc(file: Path) -> pa.Table:
    from pyarrow import orc

    return orc.read_table(file)


def _arrow(file: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(file))).read_all()


def _json(file: Path) -> pa.Table:
    from pyarrow import json

    return json.read_json(file)


def _table(arrays: Mapping[str, Any]) -> pa.Table:
    def column(array: Any) -> pa.Array:
        values = pa.array(array.ravel())
        return pa.FixedSizeListArray.from_arrays(values, array.shape[1]) if array.ndim > 1 else values

    return pa.table({name: column(array[:]) for name, array in arrays.items()})


def _hdf5(file: Path) -> pa.Table:
    import h5py

    with h5py.File(file) as arrays:
        return _table(arrays)


def _zarr(folder: Path) -> pa.Table:
    import zarr

    return _table(dict(zarr.open_group(str(folder), mode="r").arrays()))


def _lmdb(file: Path) -> pa.Table:
    import lmdb

    with lmdb.open(str(file), subdir=False, readonly=True, lock=False) as store, store.begin() as reading:
        keys, values = (list(reading.cursor().iternext(it, not it)) for it in (True, False))
    return pa.table({"key": pa.array(keys, pa.binary()), "value": pa.array(values, pa.binary())})


def _images(folders: list[Path]) -> pa.Table:
    from PIL import Image

    rows = []
    for label, folder in enumerate(folders):
        for entry in os.scandir(folder):
            with open(entry, "rb", buffering=0) as file:
                image = Image.open(io.BytesIO(data := file.read()))
            path = f"{folder.name}/{entry.name}"
            rows.append((data, str(image.format).lower(), *image.size, path, label, folder.name))
    names = ["image", "format", "width", "height", "path", "label", "label_name"]
    return pa.table(list(map(pa.array, zip(*rows, strict=True))), names)


def _recordings(folders: list[Path]) -> pa.Table:
    import soundfile

    rows = []
    for label, folder in enumerate(folders):
        for entry in os.scandir(folder):
            with open(entry, "rb", buffering=0) as file, soundfile.SoundFile(entry.path) as sound:
                facts = sound.format.lower(), sound.samplerate, sound.channels, sound.frames
                rows.append((file.read(), *facts, f"{folder.name}/{entry.name}", label, folder.name))
    names = ["audio", "format", "sample_rate", "channels", "frames", "path", "label", "label_name"]
    return pa.table(list(map(pa.array, zip(*rows, strict=True))), names)


def _webdataset(file: Path) -> pa.Table:
    import json
    import tarfile

    rows: dict[str, dict[str, Any]] = {}
    with tarfile.open(file) as shard:
        for member in shard:
            key, _, suffix = member.name.partition(".")
            row, data = rows.setdefault(key, {"__key__": key}), shard.extractfile(member).read()  # type: ignore[union-attr]
            if suffix == "json":
                row.update((f"json.{name}", it) for name, it in json.loads(data).items())
            else:
                row[suffix] = int(data) if suffix == "cls" else data
    return pa.Table.from_pylist(list(rows.values()))


def _delta(folder: Path) -> pa.Table:
    from deltalake import DeltaTable

    return pa.concat_tables(_parquet(Path(it)) for it in DeltaTable(folder).file_uris())


def _table_or_query(source: Path) -> pa.Table:
    uri, options = input_of(source)
    if options:
        from benchmarks.contenders.database_drain import batches

        return pa.Table.from_batches(batches(uri, **options))
    from pyiceberg.table import StaticTable

    table = StaticTable.from_metadata(uri, {"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"})
    return pa.concat_tables(_parquet(Path(it.file.file_path)) for it in table.scan().plan_files())


_BY_SUFFIX: dict[str, Callable[[Path], pa.Table]] = {
    ".csv": _csv,
    ".gz": _csv,
    ".txt": _lines,
    ".parquet": _parquet,
    ".avro": _avro,
    ".orc": _orc,
    ".arrow": _arrow,
    ".jsonl": _json,
    ".npy": lambda file: _table({"array": np.load(file, mmap_mode="r")}),
    ".h5": _hdf5,
    ".zarr": _zarr,
    ".lmdb": _lmdb,
    ".tar": _webdataset,
}


def read_table(paths: list[Path]) -> pa.Table:
    """From one file, store, table or query, from many CSV files, or from the class folders of media."""
    if paths[0].name == POINTER:
        return _table_or_query(paths[0].parent)
    if len(paths) == 1:
        return _BY_SUFFIX[paths[0].suffix](paths[0])
    if paths[0].name == "_delta_log":
        return _delta(paths[0].parent)
    if not paths[0].is_dir():
        return _csv_files(paths)
    return _recordings(paths) if next(paths[0].iterdir()).suffix == ".wav" else _images(paths)
