import json
from pathlib import Path

import pyarrow as pa
import pytest
from oracles import column, kinds, rows

from headwater import DataError, UsageError


@pytest.mark.parametrize("content", ["a,b,c\n1,2,3\n", pa.table({"a": [1], "b": [2], "c": [3]})])
def test_select_drop_and_rename(convert, content):
    assert rows(convert(content, select=["a", "b"], rename={"a": "x"}, types={"x": "text"})) == [
        {"x": [b"1"], "b": [2]}
    ]
    assert rows(convert(content, drop="b")) == [{"a": [1], "c": [3]}]
    with pytest.raises(UsageError, match="drop: there is no column 'Bb'. Did you mean 'b'"):
        convert(content, drop="Bb")
    with pytest.raises(DataError, match="both become the feature 'b'"):
        convert(content, rename={"a": "b"})


def test_hive_partitions_become_columns(convert):
    table = pa.table({"v": [1]})
    dataset = convert(
        {"k=1/city=San%20Jos%C3%A9/a.parquet": table, "k=__HIVE_DEFAULT_PARTITION__/city=x/a.parquet": table}
    )
    assert rows(dataset) == [
        {"v": [1], "k": [1], "city": ["San José".encode()]},
        {"v": [1], "k": None, "city": [b"x"]},
    ]
    assert rows(convert({"span=3/a.csv": "v,w\n1,2\n"}, pattern="span={SPAN}/*")) == [{"v": [1], "w": [2]}]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('k,v\nk,"1,250.75"\nk,"1,200"\n', {}),
        ("k;v\nk;1.250,75\nk;1200\n", {}),
        ("k;v\nk;1 250,75\nk;1200\n", {}),
        ("k;v\nk;1\u00a0250,75\nk;1\u202f200,0\n", {}),
        ("k;v\nk;1\u00a0250,75\nk;1\u00a0200\n", {"thousands": " "}),
        ("k;v\nk;1.250,75\nk;1.200\n", {"thousands": "."}),
        ('k,v\nk,"1250,75"\nk,1200\n', {"decimal": ","}),
    ],
)
def test_marks_for_thousands(convert, text, options):
    assert column(convert(text, **options), "v") == [[1250.75], [1200.0]]


def test_thousands_that_may_be_decimals_are_not_guessed(convert):
    with pytest.raises(DataError, match="ambiguous numbers.*thousands"):
        convert('k,v\nk,"1,200"\n')
    assert column(convert('k,v\nk,"1,200"\n', thousands=","), "v") == [[1200]]
    assert set(kinds(convert('ip,ids\n192.168.100.200,"3,12"\n')).values()) == {"bytes"}


def test_a_total_row_is_pointed_out(convert):
    assert "id: holds both numbers and other text" in convert("id,v\n1,2\nTotal,2\n").manifest.notes[0]


BAD_ROWS = 'n,v,f\n1,1,0.5\n2,"a\nb"\nTotal,x,0.5\n4,4,1e300\n5,5,0.5\n'


def test_rows_read_are_rows_written_plus_rows_set_aside(convert):
    dataset = convert(BAD_ROWS, rejects=3, types={"v": "int"})
    assert column(dataset, "n") == [[1], [5]]
    assert (dataset.manifest.rows_read, dataset.manifest.rows_set_aside) == (5, 3)
    rejects = list(map(json.loads, Path(dataset.uri, "rejects.jsonl").read_text().splitlines()))
    assert [(it["line"], it["column"]) for it in rejects] == [(3, "f"), (5, "v"), (6, "f")]
    assert rejects[0]["text"] == '2,"a\nb"' and "Total" in rejects[1]["text"]


def test_one_bad_row_too_many_stops_the_run(convert):
    with pytest.raises(DataError, match="line 6.*At most 2 rows"):
        convert(BAD_ROWS, rejects=2, types={"v": "int"})


def test_the_limit_is_not_blamed_for_a_fault_that_cannot_be_set_aside(convert):
    with pytest.raises(DataError, match="line 1.*Such a fault cannot be set aside"):
        convert({"a.json": '[{"a": 1}, 3]'}, rejects=1)


def test_a_time_of_day_in_a_date_is_named(convert):
    with pytest.raises(DataError, match="line 2.*time of day, declare the column as timestamp"):
        convert("a\n2024-01-01T03:00:00\n", types={"a": "date"})


def test_rejects_keep_their_lines_in_a_cut_file(convert, small_units):
    dataset = convert("a,b\n" + ("1,2\n" * 99 + "3\n") * 10, rejects=10)
    rejects = map(json.loads, Path(dataset.uri, "rejects.jsonl").read_text().splitlines())
    assert [it["line"] for it in rejects] == list(range(101, 1002, 100))


@pytest.mark.parametrize(("decimal", "cell"), [(",", "9,073,040"), (".", "9.073.040")])
def test_the_given_decimal_mark_never_stands_for_thousands(convert, decimal, cell):
    assert column(convert(f"k;v\nk;{cell}\n", decimal=decimal), "v") == [[cell.encode()]]


def test_a_partitions_value_keeps_its_bytes(convert):
    assert column(convert({"city=K%F6ln/a.csv": "v,w\n1,2\n"}), "city") == [["Köln".encode("latin-1")]]
