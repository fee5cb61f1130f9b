import json

import h5py
import lmdb
import numpy as np
import pytest
import zarr
from oracles import column, rows

import headwater
from headwater.errors import DataError, UsageError

X, Y = np.arange(600, dtype=">f4").reshape(100, 2, 3), np.arange(100)
EXPECTED = [{"x": x.ravel().tolist(), "x.shape": [2, 3], "y": [y]} for x, y in zip(X, Y, strict=True)]


def hdf5(folder, **arrays):
    with h5py.File(folder / "data.h5", "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, chunks=(7, *array.shape[1:]), compression="gzip")
    return folder / "data.h5"


def npz(folder, **arrays):
    np.savez_compressed(folder / "data.npz", **arrays)
    return folder / "data.npz"


def zarr_store(folder, zarr_format=None, **arrays):
    more = {"zarr_format": 2} if zarr_format and zarr.__version__ >= "3" else {}
    zarr.open_group(str(folder / "data.zarr"), mode="w", **more)
    for name, array in arrays.items():
        path, chunks = str(folder / "data.zarr" / name), (7, *array.shape[1:])
        zarr.open_array(path, mode="w", shape=array.shape, dtype=array.dtype, chunks=chunks, **more)[:] = (
            array
        )
    return folder / "data.zarr"


def zarr_2(folder, **arrays):
    return zarr_store(folder, 2, **arrays)


def database(folder, **arrays):
    with lmdb.open(str(folder / "db")) as environment, environment.begin(write=True) as transaction:
        for number in range(500):
            transaction.put(b"%04d" % number, bytes([number % 256]) * number)
    return folder / "db"


def npy(folder, x, **others):
    np.save(folder / "data.npy", x)
    return folder / "data.npy"


@pytest.fixture
def read(tmp_path_factory):
    output = tmp_path_factory.mktemp("out")
    return lambda path, **options: headwater.ingest(path, output, split={"all": 1}, shuffle=False, **options)


@pytest.mark.parametrize("write", [hdf5, npz, zarr_store, zarr_2])
def test_one_row_for_each_index(tmp_path, read, write, small_units):
    path = write(tmp_path, x=X, y=Y, other=Y[:9])
    with pytest.raises(DataError, match=r"first axes.*select or drop"):
        read(path)
    assert rows(read(path, drop=["other"])) == EXPECTED
    with pytest.raises(UsageError, match="typo"):
        read(path, select=["x", "typo"])
    assert rows(read(tmp_path, pattern=f"*{path.suffix}", select=["x", "y"])) == EXPECTED


@pytest.mark.parametrize("order", "CF")
def test_npy(tmp_path, read, order, small_units):
    assert column(read(npy(tmp_path, X.copy(order))), "array") == [row["x"] for row in EXPECTED]


def test_strings_records_and_ragged_rows(tmp_path, read):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["g/text"] = ["é", "b"]
        file["pair"] = np.array([(0.5, b"a\0b"), (2, b"")], [("n", "f2"), ("s", "S3")])
        file.create_dataset("ragged", (2,), h5py.vlen_dtype("i4"))[0] = [1, 2, 3]
    first, second = rows(read(tmp_path))
    assert first == {"g/text": ["é".encode()], "pair.n": [0.5], "pair.s": [b"a\0b"], "ragged": [1, 2, 3]}
    assert second["ragged"] == []


def test_lmdb(tmp_path, read):
    expected = [{"key": [b"%04d" % n], "value": [bytes([n % 256]) * n]} for n in range(500)]
    assert rows(read(database(tmp_path))) == expected


def test_nothing_is_unpickled(tmp_path, read):
    with pytest.raises(DataError, match="pickled"):
        read(npy(tmp_path, np.array([{}])))
    metadata = zarr_2(tmp_path, y=Y) / "y/.zarray"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"filters": [{"id": "pickle"}]}))
    with pytest.raises(DataError, match="pickled"):
        read(tmp_path / "data.zarr")


def test_a_missing_chunk_changes_the_id_and_is_noted(tmp_path, read):
    whole = read(path := zarr_2(tmp_path, y=Y))
    (path / "y/3").unlink()
    assert not whole.manifest.notes
    assert "lacks some chunks" in read(path).manifest.notes[0]


@pytest.mark.parametrize("write", [hdf5, npz, npy, zarr_store, zarr_2, database])
@pytest.mark.parametrize("cut", [lambda size: size - 5, lambda size: size // 8192 * 4096])
def test_a_cut_off_file_is_named(tmp_path, read, write, cut):
    file = path = write(tmp_path, x=X)
    if path.is_dir():
        file = next(it for it in sorted(path.rglob("*")) if it.is_file() and it.name[0] in "0d")
    file.write_bytes(file.read_bytes()[: cut(file.stat().st_size)])
    with pytest.raises(DataError, match=str(path)):
        read(path)


@pytest.mark.parametrize("write", [hdf5, npz, npy, zarr_store, database])
def test_a_bucket_gives_the_same_rows(tmp_path, read, write, minio_server):
    path = write(tmp_path, x=X, y=Y)
    for file in filter(lambda it: it.is_file(), tmp_path.rglob("*")):
        minio_server.put(f"arrays/{file.relative_to(tmp_path)}", file.read_bytes())
    assert rows(read(f"{minio_server.uri}/arrays/{path.name}")) == rows(read(path))


def test_an_array_takes_its_shape_to_its_new_name(tmp_path, read):
    dataset = read(npz(tmp_path, x=X, y=Y), rename={"x": "pixels"})
    assert list(rows(dataset)[0].keys() - {"y", "pixels"}) == ["pixels.shape"]
    assert next(iter(dataset.batches("all", batch_size=4)))["pixels"].shape == (4, 2, 3)


@pytest.mark.parametrize("options", [{"drop": ["x", "y"]}, {"select": ["z"]}])
def test_options_read_arrays_that_are_left_out(tmp_path, read, options):
    path = npz(tmp_path, x=X, y=Y, z=-Y)
    dataset = read(path, where="y < 3", derive={"first": "x[1]"}, split_by="y", **options)
    assert rows(dataset) == [{"z": [-y], "first": [6.0 * y]} for y in range(3)]


def test_select_takes_one_field(tmp_path, read):
    path = npz(tmp_path, s=np.array([(1, 2)], [("a", "i4"), ("b", "i4")]))
    assert rows(read(path, select="s.b")) == [{"s.b": [2]}]
