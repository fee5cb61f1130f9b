"""where, derive, sample, distinct and stratify, with pandas as the oracle."""

import json
import subprocess
import sys
from collections import Counter
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from oracles import Example, column, framed, kinds, records, rows, shard_bytes, write_files

import headwater
from headwater import DataError, UsageError

ORDERED = {"split": {"all": 1}, "shuffle": False}
BEAM = ["--runner=FnApiRunner"]


def random_frame(seed, size):
    draw = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": draw.integers(0, size, size),
            "fare": draw.integers(-8, 60, size) / 4,
            "zip": draw.choice(["00000", "02134", "9x"], size),
            "fraud": draw.choice(3, size, p=[0.9, 0.08, 0.02]),
        }
    )
    frame.loc[draw.random(size) < 0.1, "fare"] = np.nan
    return frame.iloc[draw.integers(0, size, size)].reset_index(drop=True)


def saved(frame, suffix):
    if suffix == "parquet":
        return pa.Table.from_pandas(frame)
    return frame.to_csv(index=False) if suffix == "csv" else frame.to_json(orient="records", lines=True)


def as_rows(frame):
    def cell(value):
        return None if value != value else value.encode() if isinstance(value, str) else value

    return [{name: cell(it) for name, it in row.items()} for row in frame.to_dict("records")]


def written(dataset, split=None):
    return [{name: it[0] if it else None for name, it in row.items()} for row in rows(dataset, split)]


def places(dataset):
    return {record: split for split in dataset.rows for record in records(dataset, split)}


@pytest.mark.parametrize("seed", range(18))
def test_operations_agree_with_pandas(convert, small_units, seed):
    draw = np.random.default_rng([seed, 1])
    frame, suffix = random_frame(seed, int(draw.choice([40, 3000]))), ["csv", "parquet", "jsonl"][seed % 3]
    files = {
        f"{n}.{suffix}": saved(frame.iloc[it], suffix) for n, it in enumerate(np.array_split(frame.index, 3))
    }
    least, options = float(draw.choice([-1.5, 9])), {}
    expected, left_out = frame, {}
    if draw.random() < 0.7:
        options["derive"] = {"twice": "2 * fare", "is_big": "twice > 10 AND id % 2 = 0"}
        expected = expected.assign(twice=2 * frame.fare)
        is_big = ((expected.twice > 10) & (frame.id % 2 == 0)).astype(float)
        expected["is_big"] = is_big.mask(frame.fare.isna() & (frame.id % 2 == 0))
    if draw.random() < 0.7:
        options["where"] = f"twice > {2 * least}" if options else f"fare > {least} OR zip = 'none'"
        expected = expected[expected.fare > least]
        left_out["filtered"] = len(frame) - len(expected)
    if draw.random() < 0.5:
        options["drop"], expected = "fare", expected.drop(columns="fare")
    if keys := [None, list(expected), ["id"], ["fraud", "zip"]][seed % 4]:
        options |= {"distinct": True} if seed % 4 == 1 else {"distinct_by": keys}
        left_out["repeated"] = int(expected.duplicated(keys).sum())
        expected = expected.drop_duplicates(keys)
    dataset = convert(files, **ORDERED, **options)
    assert written(dataset) == as_rows(expected)
    assert (dataset.manifest.rows_read, dataset.manifest.rows_left_out) == (len(frame), left_out)
    assert {it.name: it.missing for it in dataset.manifest.features} == expected.isna().sum().to_dict()
    (statistics,) = dataset.statistics("all").datasets
    means = {it.path.step[0]: it.num_stats.mean for it in statistics.features}
    assert (statistics.num_examples, means["id"]) == (len(expected), pytest.approx(expected.id.mean()))


@pytest.mark.parametrize(
    "more",
    [
        {"where": "fare > -1"},
        {"where": "fare > 12"},
        {"distinct": True},
        {"distinct_by": "id"},
        {"sample": 0.9},
    ],
)
@pytest.mark.parametrize("how", [{}, {"split_by": "id"}, {"payload": "sequence_example"}])
def test_leaving_rows_out_moves_no_other(convert, more, how):
    text = saved(random_frame(0, 600), "csv")
    some = places(convert(text, split={"a": 1, "b": 1}, **how, **more))
    assert len(set(some.values())) == 2
    assert some.items() <= places(convert(text, split={"a": 1, "b": 1}, **how)).items()


ALL = {
    "where": "fare > 0",
    "derive": {"half": "fare / 2"},
    "sample": 0.8,
    "distinct": True,
    "stratify": "fraud",
}


@pytest.mark.parametrize(
    "other", [{"workers": 1, "memory": "1MB"}, pytest.param({"beam_args": BEAM}, marks=pytest.mark.tfx)]
)
def test_the_bytes_are_the_same_anywhere(convert, small_units, other):
    """The late text makes the guessed types wrong, and the line breaks some pieces' guessed starts."""
    frame = random_frame(1, 9000).assign(note='1,2,3,4,5,6\n1,2,3,4,5,"6\n' * 3, late="1")
    frame.loc[4321, "late"] = "x"
    one, two = (convert(saved(frame, "csv"), shuffle=True, **ALL, **it) for it in ({"workers": 2}, other))
    assert shard_bytes(one) == shard_bytes(two)
    assert one.manifest.rows_left_out == two.manifest.rows_left_out
    assert len(set(records(one))) == sum(one.rows.values()) > 1000


def test_expressions_see_final_types_and_exact_values(convert, small_units):
    text = "zip,x\n" + "".join(f"{n + 10},16777217.5\n" for n in range(40_000)) + "007,16777216.5\n10,NaN\n"
    assert column(convert(text, where="zip LIKE '00%' AND x < 16777217"), "zip") == [[b"007"]]
    assert sum(convert(text, where="x > 16777217.25").rows.values()) == 40_000
    assert len(rows(convert("k\n16777216.5\n16777216.75\n0.0\n-0.0\n", distinct_by="k"))) == 3


def test_each_kind_of_column_goes_in_and_comes_out(convert):
    table = pa.table(
        {
            "when": [datetime(2024, 1, 1, 23, 30)],
            "day": [date(2024, 1, 1)],
            "ok": [True],
            "small": pa.array([0.1], pa.float32()),
            "v": [[1, 2]],
            "s": [{"a": "x y"}],
        }
    )
    derive = {
        "hour": 'hour("when")',
        "since": '"when" - day',
        "next": "day + 1",
        "no": "NOT ok",
        "total": "list_sum(v)",
        "words": "string_split(\"s.a\", ' ')",
        "whole": "total * 1.0",
        "none": "NULL",
        "_": "hour + 1 -- a comment",
    }
    dataset = convert(
        table, derive=derive, where="ok AND small = 0.1 AND NOT no AND _ = 24", select="ok", drop="_"
    )
    assert rows(dataset) == [
        {"ok": [1], "hour": [23], "since": [84_600_000_000], "next": [19724], "no": [0], "total": [3]}
        | {"words": [b"x", b"y"], "whole": [3.0], "none": None}
    ]
    assert (kinds(dataset)["whole"], dataset.manifest.time_types()) == ("float", {"next": "date"})


def test_the_time_zone_of_the_machine_plays_no_part(tmp_path, monkeypatch):
    write_files(tmp_path, "t\n2024-01-01T23:30:00-02:00\n")
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    flags = [
        "--types=t:timestamp",
        "--derive=h:hour(t::TIMESTAMPTZ)",
        "--derive=e:hour(to_timestamp(0))",
        "--where=h = 1",
    ]
    command = [sys.executable, "-m", "headwater", "ingest", "data.csv", "out", *flags]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Read 1 row: 1 kept, 0 filtered by where." in said
    assert [(it["h"], it["e"]) for it in rows(headwater.open(tmp_path / "out"))] == [([1], [0])]


@pytest.mark.parametrize(
    ("sql", "told"),
    [
        ("(SELECT 1) = 1", "subquery"),
        ("sum(fare) > 0", "sum reads other rows"),
        ("row_number() OVER () < 5", "window"),
        ("random() < 0.5", "random reads"),
        ("now() > DATE '2020-01-01'", "now reads"),
        ("current_date > DATE '2020-01-01'", "reads the clock"),
        ("age(DATE '2020-01-01') IS NULL", "age reads"),
        ("current_setting('threads') = 1", "current_setting reads"),
        ("read_text('x') = ''", "no function read_text"),
        ("true) FROM t WHERE (true", "syntax error"),
        ("true; SELECT 1", "syntax error"),
        ("fare >", "syntax error"),
        ("lowr(zip) = 'a'", "Did you mean 'lower'"),
        ("s.a = 1", 'double quotes: "s.a"'),
        ("+".join("1" * 2000) + " > 0", "deep|depth"),
    ],
)
def test_an_expression_reads_its_own_row_and_nothing_else(tmp_path, sql, told):
    for options in ({"where": sql}, {"derive": {"x": sql}}):
        with pytest.raises(UsageError, match=told):
            headwater.ingest(tmp_path / "no such input", tmp_path, **options)


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"where": "far > 0"}, "where: there is no column 'far'. Did you mean 'fare'"),
        ({"where": "fare"}, "gives DOUBLE, not true or false"),
        ({"derive": {"x": "zip + 1"}}, r"derive x: .*\(zip is text\)"),
        ({"derive": {"x": "{'a': 1}"}}, "no feature can hold"),
        ({"derive": {"fare": "fare / 2"}}, "another name with rename"),
        ({"derive": {"fare": "id"}}, "has a column 'fare' already"),
        ({"distinct_by": "ids"}, "distinct_by: there is no column 'ids'. Did you mean 'id'"),
        ({"stratify": "frau"}, "stratify: there is no column 'frau'"),
        ({"stratify": "fraud", "window": 2}, "cannot read a window"),
        ({"stratify": "fraud", "split_by": "id"}, "leave out split_by"),
        ({"sample": 1.5}, "sample"),
    ],
)
def test_a_mistake_is_named(convert, options, told):
    with pytest.raises(UsageError, match=told):
        convert(saved(random_frame(0, 30), "csv"), **options)


def test_a_value_that_fails_names_its_line_or_is_set_aside(convert):
    text, derive = "code,ssn\n1,a-1\nx,b-2\n3,c-3\ny,d-4\n", {"n": "code::INT"}
    with pytest.raises(DataError, match="data.csv, line 3, column 'n': the expression fails.*'x'"):
        convert(text, derive=derive)
    assert column(convert(text, derive=derive, where="code NOT IN ('x', 'y')"), "n") == [[1], [3]]
    for options in (
        {"derive": derive},
        {"where": "ssn <> '' AND code::INT > 0"},
        {"where": "n > 0", "derive": derive},
    ):
        dataset = convert(text, rejects=2, drop="ssn", **options)
        rejected = Path(dataset.uri, "rejects.jsonl").read_text()
        assert [json.loads(it)["line"] for it in rejected.splitlines()] == [3, 5]
        assert "b-2" not in rejected and dataset.rows == {"all": 2}


@pytest.mark.parametrize(
    "options", [{"where": "ssn::INT > 0"}, {"where": "ssn > 0", "types": {"ssn": "int"}}]
)
def test_no_value_of_a_column_that_is_only_read_is_written(convert, options):
    dataset = convert("x,ssn\n1,5\n2,secret\n", drop="ssn", rejects=1, **options)
    assert rows(dataset) == [{"x": [1]}]
    assert not [
        it for it in Path(dataset.uri).parent.rglob("*") if it.is_file() and b"secret" in it.read_bytes()
    ]


def test_a_row_that_is_filtered_cannot_stop_the_run(convert):
    text = "day,n\n" + "".join(f"{n},{n}\n" for n in range(50)) + "99,bad\n"
    ranges = {"split_by": "day", "split_range": {"a": "..10", "b": "10..48"}, "types": {"n": "int"}}
    assert convert(text, where="day < 48", **ranges).rows == {"a": 10, "b": 38}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_split_by_may_use_a_column_that_is_left_out(convert, suffix):
    frame = random_frame(2, 300).assign(n=range(300))
    content, both = {f"a.{suffix}": saved(frame, suffix)}, {"split_by": "id"}
    whole, some = convert(content, **both), convert(content, select="n", **both)
    assert list(kinds(some)) == ["n"]
    assert sorted(column(some, "n", "eval")) == sorted(column(whole, "n", "eval"))


def test_a_filter_that_leaves_nothing_is_refused(convert):
    with pytest.raises(DataError, match="None of the 2 rows is left after where\\."):
        convert("x\n1\n2\n", where="x > 5")
    assert convert("x\n1\n2\n", where="x > 5", distinct=True, allow_empty=True).rows == {"all": 0}


def test_samples_are_nested_seeded_and_independent_of_the_split(convert):
    text = "n,group\n" + "".join(f"{n},{n % 500}\n" for n in range(20_000))

    def taken(share, **options):
        dataset = convert(text, sample=share, shuffle=True, **options)
        return {it[0] for it in column(dataset, "n")}, dataset.rows

    (small, _), (large, counts), (other, _) = taken(0.05), taken(0.5), taken(0.5, seed=1)
    assert small < large and len(small) == pytest.approx(1000, abs=120)
    assert counts["eval"] / len(large) == pytest.approx(1 / 3, abs=0.02)
    assert len(large & other) == pytest.approx(5000, abs=250)
    assert set(Counter(n % 500 for n in taken(0.2, split_by="group")[0]).values()) == {40}


@pytest.mark.parametrize("seed", range(6))
def test_each_class_is_divided_to_within_one_row(convert, small_units, seed):
    frame, shares = random_frame(seed, [7, 400, 9000][seed % 3]), {"a": 7, "b": 2, "c": 1}
    label = ["fraud", "fare"][seed % 2]
    dataset = convert(saved(frame, "csv"), split=shares, stratify=label, distinct=seed > 2)
    totals = Counter(it[label] for it in as_rows(frame.drop_duplicates() if seed > 2 else frame))
    for split, share in shares.items():
        counts = Counter(it[label] for it in written(dataset, split))
        assert all(abs(counts[name] - total * share / 10) <= 1 for name, total in totals.items())
    assert Counter(it[label] for it in written(dataset)) == totals


def test_too_many_classes_are_refused(convert):
    with pytest.raises(DataError, match="over 1,000 different values"):
        convert("x\n" + "".join(f"{n}\n" for n in range(2000)), stratify="x", shuffle=True)


def test_imported_records_are_filtered_as_they_are(convert):
    examples = [Example() for _ in range(40)]
    for n, example in enumerate(examples):
        example.features.feature["n"].int64_list.value.append(n // 2)
    held = [it.SerializeToString() for it in examples]
    assert records(convert(framed(held), "a.tfrecord", where="n[1] > 0", distinct=True)) == held[2::2]
    assert column(convert(framed(held[-1:]), "a.tfrecord", derive={"m": "n[1] + 1"}), "m") == [[20]]


def test_splits_made_elsewhere_are_kept(tmp_path):
    frames = {"train": pd.DataFrame({"x": [1, 2, 2]}), "eval": pa.table({"x": [2.0, 3.5]})}
    dataset = headwater.ingest(frames, tmp_path, distinct=True, shuffle=False)
    assert [column(dataset, "x", it) for it in dataset.rows] == [[[1], [2]], [[3.5]]]
    assert headwater.ingest(frames, tmp_path, distinct=True, shuffle=False).reused


def test_a_derived_column_can_replace_one_of_the_source(convert):
    text = "fare,n\n250,0\n"
    replaced = convert(
        text, rename={"fare": "cents"}, derive={"fare": "cents / 100"}, drop="fare", where="fare > 1"
    )
    assert rows(replaced) == [{"fare": [2.5], "n": [0]}]
    assert rows(convert(text, derive={"fare": "n + 1"}, drop="fare")) == [{"fare": [1], "n": [0]}]


def test_derived_columns_may_repeat_respell_and_read_each_other(convert):
    derive = {"b": "a + 1", "c": "a + 1", "d": "A * 2", "e": "1", "f": "d + b", "g": "f + a"}
    assert rows(convert("a\n3\n", derive=derive)) == [
        {"a": [3], "b": [4], "c": [4], "d": [6], "e": [1], "f": [10], "g": [13]}
    ]


def test_a_failure_names_the_one_derived_column_that_has_it(convert):
    with pytest.raises(DataError, match="line 3, column 'number'"):
        convert("a\n3\nx\n", derive={"size": "length(a)", "number": "a::INTEGER", "loud": "upper(a)"})


def test_a_division_by_zero_is_a_missing_value(convert):
    assert column(convert("a,b\n1,0\n0,0\n1,2\n", derive={"q": "a / b"}), "q") == [[], [], [0.5]]


@pytest.mark.parametrize(
    "keys",
    [
        [[[1], [2]], [[1, 2]], [[1], [2]]],
        [[1, None], [1, 0], [1, None]],
        [np.zeros((2, 3)), np.zeros((3, 2)), np.zeros((2, 3))],
    ],
)
@pytest.mark.parametrize("drop", [[], ["key"]])
def test_keys_that_differ_only_in_their_nesting_are_distinct(tmp_path, keys, drop):
    table = {"key": keys, "n": [0, 1, 2]}
    dataset = headwater.ingest(table, tmp_path, distinct_by="key", drop=drop, **ORDERED)
    assert column(dataset, "n") == [[0], [1]]


def test_a_derived_column_cannot_be_renamed(convert):
    with pytest.raises(UsageError, match="rename: there is no column 'b'"):
        convert("a,n\n1,2\n", derive={"b": "a + 1"}, rename={"b": "c"})


def test_binary_values_are_read_as_text_with_decode(tmp_path):
    table = {"name": ["zoë".encode()]}
    with pytest.raises(UsageError, match=r"name is binary.*decode\("):
        headwater.ingest(table, tmp_path, derive={"loud": "upper(name)"})
    dataset = headwater.ingest(table, tmp_path, derive={"loud": "upper(decode(name))"}, **ORDERED)
    assert column(dataset, "loud") == [["ZOË".encode()]]
