"""Small CSV files that are parsed together give what they give one by one."""

import json
import random
from collections import Counter
from dataclasses import asdict
from itertools import count

import pyarrow as pa
import pytest
from oracles import write_files

from headwater import storage
from headwater.dataset.manifest import Input, Manifest
from headwater.errors import DataError
from headwater.options.config import IngestConfig
from headwater.sources.base import InputFile, Piece, Reading
from headwater.sources.csv.source import CsvSource
from headwater.storage import prefetch
from headwater.storage.files import FetchedEntry

HEADERS = [b"a,b\n", b"a,b\r\n", b'\xef\xbb\xbf"a","b"\n', b"a;x,b\n", b"title\na,b\n", b"a,\n", b"a\n"]
GOOD = [b"1,2\n", b'"x,y",\n', b"\xc3\xa9,3\r\n", b"p;q,r\n"]
ODD = [
    b"\n",
    b",\n",
    b" \n",
    b"1,2\r",
    b"1\n",
    b"1,2,3\n",
    b'"a\nb",1\n',
    b'1,"',
    b'"\n',
    b"\xff,1\n",
    b"1,2",
]


def random_files(chance):
    header = chance.choice(HEADERS)
    for index in range(3):
        lines = [chance.choice(ODD if chance.random() < 0.1 else GOOD) for _ in range(chance.randrange(4))]
        data = (chance.choice(HEADERS) if chance.random() < 0.05 else header) + b"".join(lines)
        yield InputFile(FetchedEntry(f"/in/{index}.csv", len(data), "", data), f"{index}.csv", None, "")


def test_joined_files_are_read_as_they_are_alone():
    source, chance, taken = CsvSource(IngestConfig(input="/in")), random.Random(0), Counter()
    for _ in range(2000):
        files = list(random_files(chance))
        joined = source.read_joined(files)
        taken[joined is not None] += 1
        if joined is None:
            continue
        tables = []
        for file, told in zip(files, joined.readings, strict=True):
            batches = list(source.read(Piece(file), alone := Reading()))
            tables += [batch.table for batch in batches]
            lines = [line for batch in batches for line in batch.lines]
            assert lines == list(range(joined.first_line, joined.first_line + told.rows))
            assert (alone.columns, alone.bare_rows, alone.notes) == (told.columns, 0, [])
        assert joined.table.equals(pa.concat_tables(tables), check_metadata=True)
    assert min(taken[True], taken[False]) > 300


def test_many_files_keep_their_own_row_counts_and_line_numbers(convert):
    files = {f"{index:04}.csv": "a,b\n" + "1,2\n" * (index % 4) for index in range(1000)}
    assert [it.rows for it in convert(files).manifest.inputs] == [index % 4 for index in range(1000)]
    with pytest.raises(DataError, match=r"0700\.csv, line 3, column 'b'"):
        convert(files | {"0700.csv": "a,b\n1,2\n3,x\n"}, types={"b": "int"})


@pytest.mark.parametrize("disk_is_slow", [False, True])
def test_many_tiny_files_are_kept_whole_or_found_changed(tmp_path, monkeypatch, disk_is_slow):
    monkeypatch.setattr(prefetch, "_waits", count(step=1000 * disk_is_slow).__next__)
    contents = {f"{it:04}": b"x" * (it % 3) for it in range(1200)}
    write_files(tmp_path, contents)
    entries = [it for _, it in sorted(storage.listing(str(tmp_path)).items())]
    assert [it.data for it in prefetch.kept_in_memory(entries, 1200)] == list(contents.values())
    assert sum(len(getattr(it, "data", b"")) for it in prefetch.kept_in_memory(entries, 600)) == 600
    for changed in (b"yy", b"xxx"):
        (tmp_path / "1001").write_bytes(changed)
        with pytest.raises(DataError, match="1001 was changed"):
            prefetch.kept_in_memory(entries, 1200)


def test_a_manifest_of_many_inputs_reads_back_the_same(convert):
    inputs = [Input('/a "é\udcff\n', 1, "x:y", None, 2), Input("/b", 0, "x:z", "train", 0, "md5:0")] * 500
    manifest = convert("n\n1\n").manifest.model_copy(update={"inputs": inputs})
    assert json.loads(manifest.to_bytes())["inputs"] == list(map(asdict, inputs))
    assert Manifest.from_bytes(manifest.to_bytes(), "") == manifest
