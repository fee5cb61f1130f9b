"""DataFrames, every Arrow layout, and users' own readers."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import rows, write_files

import headwater

PROJECT = Path(__file__).parents[2]
IN_ORDER = {"split": {"all": 1}, "shuffle": False}
COLUMNS = {"n": [0, 2], "s": ["", None]}


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pa.table, dict, lambda it: pd.DataFrame(it).set_index("n")]
)
def test_python_data(tmp_path, make):
    dataset = headwater.ingest(make(COLUMNS), tmp_path, **IN_ORDER)
    assert rows(dataset) == [{"n": [0], "s": [b""]}, {"n": [2], "s": None}]
    assert headwater.ingest(make(COLUMNS), tmp_path, **IN_ORDER).reused
    assert not headwater.ingest(make(COLUMNS | {"n": [0, 3]}), tmp_path, **IN_ORDER).reused


def test_text_and_lists_whose_first_offset_is_not_zero(tmp_path):
    def table(text, numbers):
        words = pa.DictionaryArray.from_arrays([1, 0], text)
        nested = pa.StructArray.from_arrays([text, words], ["text", "word"], mask=pa.array([False, True]))
        lists = pa.ListArray.from_arrays([0, 0, 2], words)
        return pa.table({"text": text, "numbers": numbers, "word": words, "nested": nested, "lists": lists})

    offsets = pa.array([2, 4, 6], pa.int32()).buffers()[1]
    text = pa.Array.from_buffers(pa.string(), 2, [None, offsets, pa.py_buffer(b"xxaabb" + b"z" * 100)])
    late = table(text, pa.ListArray.from_arrays([1, 2, 4], [1, 2, 3, 4, 5]))
    found, expected = (
        rows(headwater.ingest(it, tmp_path, **IN_ORDER))
        for it in (late, table(pa.array(["aa", "bb"]), [[2], [3, 4]]))
    )
    assert found == expected and [it["text"] for it in found] == [[b"aa"], [b"bb"]]


def layouts():
    codes, members = pa.array([0, 0, 1], pa.int8()), [pa.array([9, 1, 0]), pa.array(["", "", "a"])]
    union = [{"v.0": [1], "v.1": None}, {"v.0": None, "v.1": [b"a"]}]
    yield pa.UnionArray.from_sparse(codes, members), union
    yield pa.UnionArray.from_dense(codes, pa.array([0, 1, 2], pa.int32()), members), union
    yield (
        pa.array([[], [("k", 1)], None], pa.map_(pa.string(), pa.int8())),
        [{"v.key": [b"k"], "v.value": [1]}, {"v.key": None, "v.value": None}],
    )
    yield pa.array([[0, 0], None, [1, 2]], pa.list_(pa.int8(), 2)), [{"v": None}, {"v": [1, 2]}]
    yield pa.array([b"xx", b"ab", None], pa.binary(2)), [{"v": [b"ab"]}, {"v": None}]
    yield (
        pa.array([None, (1, 2, 3)], pa.month_day_nano_interval()),
        [{"v.months": [1], "v.days": [2], "v.nanoseconds": [3]}],
    )
    yield pa.array([0, 2], pa.duration("s")), [{"v": [2_000_000]}]
    yield pa.array([0, 86_400_000], pa.date64()), [{"v": [1]}]
    if hasattr(pa, "list_view"):
        yield pa.array([[0], [1, 2], None], pa.list_view(pa.int8())), [{"v": [1, 2]}, {"v": None}]
        yield pa.array(["x", "a" * 20, None], pa.string_view()), [{"v": [b"a" * 20]}, {"v": None}]
        yield pa.RunEndEncodedArray.from_arrays([2, 3], [7, 8]), [{"v": [7]}, {"v": [8]}]


@pytest.mark.parametrize(("array", "expected"), list(layouts()), ids=lambda it: str(getattr(it, "type", "")))
def test_every_arrow_layout_also_when_sliced(convert, array, expected):
    class Sliced(headwater.Reader):
        def read(self, file):
            yield pa.table({"v": array[1:]})

    assert rows(convert("unused", format=Sliced)) == expected


def test_the_documented_reader_plugs_in_by_entry_point(tmp_path):
    source = (PROJECT / "examples/libsvm_reader.py").read_text()
    assert source.partition("\n\n")[2] in (PROJECT / "docs/how-to/your-own-format.md").read_text()
    package = {
        "libsvm_reader.py": source,
        "mine-1.dist-info/METADATA": "Name: mine\nVersion: 1\n",
        "mine-1.dist-info/entry_points.txt": "[headwater.formats]\nlibsvm = libsvm_reader:LibsvmReader\n",
    }
    write_files(tmp_path, package | {"data.libsvm": "1 3:0.5 7:2\n0\n"})

    def run():
        command = [
            sys.executable,
            "-B",
            "-m",
            "headwater",
            "ingest",
            "data.libsvm",
            "out",
            "--split",
            "all:1",
            "--no-shuffle",
        ]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True)
        return sorted((tmp_path / "out").glob("span-*"))

    (folder,) = run()
    assert rows(headwater.open(folder)) == [
        {"label": [1], "index": [3, 7], "value": [0.5, 2.0]},
        {"label": [0], "index": [], "value": []},
    ]
    assert run() == [folder]
    (tmp_path / "libsvm_reader.py").write_text(source.replace('"label"', '"target"'))
    assert len(run()) == 2
