"""Looking through stored rows: for leaks between splits, for a person's rows, and for a label's balance."""

import json
import re
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from oracles import write_files

import headwater
from headwater import UsageError
from headwater.api.search import find, leaks
from headwater.cli import headwater as command


def run(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("by", [[], ["user"], ["user", "x"]])
@pytest.mark.parametrize("payload", ["example", "parquet"])
def test_leaks_agree_with_pandas(convert, by, payload):
    draw = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"user": draw.choice([f"u{n}" for n in range(400)], 900), "x": draw.integers(0, 3, 900) / 2}
    )
    frame["split"] = draw.choice(["a", "b", "c"], 900)
    files = {
        f"{name}.csv": it.drop(columns="split").to_csv(index=False) for name, it in frame.groupby("split")
    }
    dataset = convert(files, input_split={it[0]: it for it in files}, payload=payload)
    groups = frame.groupby(by or ["user", "x"]).split.agg(["nunique", "size"]).query("nunique > 1")
    assert leaks(dataset, by) == {"keys": len(groups), "rows": groups["size"].sum()}
    result = run("verify", dataset.uri, "--leaks", *(f"--by={it}" for it in by))
    assert result.exit_code == 1 and f"more than one split: {len(groups)}," in result.output


def test_a_split_by_a_key_has_no_leak_and_missing_keys_are_no_group(convert):
    text = "user,x\n" + "".join(f"{n % 40},{n}\n" for n in range(400))
    assert run("verify", convert(text, split_by="user").uri, "--leaks", "--by=user").exit_code == 0
    keyless = convert("user,x\n1,0\n" + "".join(f",{n}\n" for n in range(90)), shuffle=True)
    assert leaks(keyless, "user") == {"keys": 0, "rows": 0}
    with pytest.raises(UsageError, match="Did you mean 'user'"):
        leaks(keyless, "usr")


def test_an_erasure_can_be_checked(tmp_path):
    def day(*emails):
        return "email,n\n" + "".join(f"{it},{n}\n" for n, it in enumerate(emails))

    def backfill():
        return headwater.backfill(tmp_path / "in", root, pattern="{SPAN}/*")

    root, where = tmp_path / "out", "email = 'x@example.com'"
    write_files(tmp_path / "in", {"1/a.csv": day("x@example.com", "y", "x@example.com"), "2/a.csv": day("y")})
    first, _ = backfill()
    headwater.tag(first, model=tmp_path / "model")
    (found,) = find(root, where)["found"]
    assert (found["uri"], sum(found["rows"].values())) == (first.uri, 2)
    assert f"model: {tmp_path}/model" in run("find", root, "--where", where).output

    write_files(tmp_path / "in", {"1/a.csv": day("y")})
    backfill()
    assert [it["state"] for it in find(root, where)["found"]] == ["superseded"]
    headwater.tag(first, model=tmp_path / "model", remove=True)
    headwater.gc(root, superseded=True, delete=True)
    assert run("find", root, "--where", where).output == "No dataset holds such a row.\n"
    assert not [it for it in root.rglob("*") if it.is_file() and b"x@example" in it.read_bytes()]


def test_find_names_what_it_could_not_search(tmp_path):
    table = pa.table(
        {"day": [date(2024, 1, 2), None], "ok": [True, False], "x": [0.1, np.nan], "v": [[1, 2], []]}
    )
    whole, partial = headwater.ingest(table, tmp_path), headwater.ingest(table, tmp_path, drop="day")
    result = find(tmp_path, "day = DATE '2024-01-02' AND ok AND x = 0.1 AND list_contains(v, 2)")
    assert [(it["uri"], sum(it["rows"].values())) for it in result["found"]] == [(whole.uri, 1)]
    assert [(it["uri"], "no column 'day'" in it["reason"]) for it in result["unsearched"]] == [
        (partial.uri, True)
    ]
    assert find(tmp_path, "x > 5")["found"] == []
    with pytest.raises(UsageError, match="where: there is no column 'okk'"):
        find(tmp_path, "okk")


def test_find_names_the_rows_that_a_failed_run_left(tmp_path):
    def ingest(files):
        write_files(tmp_path / "in", files)
        return headwater.ingest(tmp_path / "in", root, pattern="{SPAN}/*", window=2, incremental=True)

    root = tmp_path / "out"
    with pytest.raises(headwater.DataError):
        ingest({"1/a.csv": "user,n\nx,1\ny,2\n", "2/a.csv": "user,n\ny,1\ny,2,3\n"})
    (left,) = root.glob(".staging-*")
    ingest({"1/a.csv": "user,n\ny,2\n", "2/a.csv": "user,n\ny,1\n"})
    assert [it["uri"] for it in find(root, "user = 'x'")["unsearched"]] == [str(left)]
    headwater.gc(root, lease_expiry="0s", delete=True)
    assert find(root, "user = 'x'") == {"found": [], "unsearched": []}


def test_find_takes_a_declared_bool_as_where_does(convert):
    dataset = convert("n,ok\n1,yes\n2,no\n", types={"ok": "bool"})
    assert [it["rows"] for it in find(Path(dataset.uri).parent, "ok")["found"]] == [{"all": 1}]


STEPS = {
    "where": "n < 300 AND '<b>' <> ''",
    "derive": {"big": "m % 4 = 0"},
    "stratify": "big",
    "rename": {"k": "m"},
}
ROWS = "n,k\n" + "".join(f"{n},{n}\n" for n in range(400))


def test_the_report_shows_the_steps_and_each_splits_balance(convert):
    page = headwater.report(convert(ROWS, shuffle=True, **STEPS))
    assert "n &lt; 300" in page and "<b>'" not in page and "300 kept, 100 filtered by where" in page
    balance = page[page.index('id="balance"') : page.index('id="anomalies"')]
    assert re.findall(r">(\d+)(?:\.0)?%", balance) == ["75", "75", "25", "25"]


def test_openlineage_names_the_columns_behind_each_step(convert):
    dataset = convert(ROWS, shuffle=True, **STEPS)
    (path,) = Path(dataset.uri).parent.glob(".lineage/events/*complete.json")
    event = json.loads(path.read_text())
    columns = event["outputs"][0]["facets"]["columnLineage"]
    assert [it["field"] for it in columns["fields"]["big"]["inputFields"]] == ["k"]
    assert [(it["field"], it["transformations"][0]["subtype"]) for it in columns["dataset"]] == [
        ("n", "FILTER")
    ]
    assert json.loads(event["job"]["facets"]["documentation"]["description"])["stratify"] == "big"
