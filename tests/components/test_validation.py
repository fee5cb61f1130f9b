import json
import random
import shutil
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from headwater.components import ColumnTypes
from headwater.errors import HeadwaterError, UsageError
from headwater.pipelines import PipelineConfig, accept_span, run_pipeline, run_spans
from headwater.pipelines.cli import pipeline

SETTINGS = {"name": "p", "root": "p", "runner": "local", "ingest": {"input": "data", "pattern": "s{SPAN}/*"}}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(span, rows=900, colours=("red", "green"), mean=10, drop=None):
    chance = random.Random(span)
    columns = {
        "id": range(span * rows, (span + 1) * rows),
        "key": [f"k{span}-{it}" for it in range(rows)],
        "colour": chance.choices(colours, k=rows),
        "fare": [chance.gauss(mean, 2) for _ in range(rows - 1)] + [10.0**span],
        "stars": chance.choices(range(1, 6), k=rows),
    }
    columns.pop(drop, None)
    lines = [columns, *zip(*columns.values(), strict=True)]
    Path(f"data/s{span}").mkdir(parents=True, exist_ok=True)
    Path(f"data/s{span}/a.csv").write_text("".join(",".join(map(str, it)) + "\n" for it in lines))


def run(**validation):
    config = PipelineConfig.parse({**SETTINGS, "validation": validation})
    report = run_pipeline(config, lambda data: [ColumnTypes(data.examples).with_id("Mine")])
    steps = {it.name for it in report.steps}
    assert "LineageLogger" in steps
    assert ("Mine" in steps) != report.stopped
    return report.accepted_by, {it.feature for it in report.anomalies}


@pytest.mark.parametrize(
    ("change", "feature"),
    [
        ({"drop": "stars"}, "stars"),
        ({"colours": ["red", "green"] * 20 + ["mauve"]}, "colour"),
        ({"mean": 14}, "fare"),
    ],
)
def test_a_changed_span_is_stopped_until_accepted(change, feature):
    write(1)
    assert run() == ("checks", set())
    write(2, **change)
    assert run() == run() == (None, {feature})
    assert accept_span(PipelineConfig.parse(SETTINGS)) == 2
    assert run() == ("user", set())
    write(3, **change)
    assert run() == ("checks", set())


def test_an_empty_span_is_named():
    write(1)
    Path("data/s2").mkdir()
    Path("data/s2/a.csv").write_text("id,fare\n")
    with pytest.raises(HeadwaterError, match="holds no rows for span 2"):
        run()


def test_small_clean_spans_pass_and_exempt_columns_may_change():
    for span in (1, 2):
        write(span, rows=30)
        assert run() == ("checks", set())
    write(3, mean=50)
    assert run(exempt="fare") == ("checks", set())


def test_columns_that_are_meant_to_differ_stop_nothing():
    ingest = {"input": "data", "pattern": "day=d{SPAN}/*", "rename": {"day": "when"}, "split_by": "stars"}
    config = PipelineConfig.parse(
        SETTINGS | {"ingest": ingest | {"split_range": {"train": "..4", "eval": "4.."}}}
    )
    for span in (1, 2):
        Path(f"data/day=d{span}").mkdir(parents=True)
        Path(f"data/day=d{span}/a.jsonl").write_text("".join(f'{{"stars": {n % 6}}}\n' for n in range(900)))
        report = run_pipeline(config)
        assert report.dataset.to_arrow("eval").column_names == ["stars", "when"]
        assert (report.accepted_by, report.anomalies) == ("checks", [])


def test_the_days_of_a_table_pass_until_an_added_column_has_values():
    def commit(day, **more):
        Path(f"lake/day={day}").mkdir(parents=True)
        pq.write_table(pa.table({"stars": [1, 2, 3] * 40, **more}), f"lake/day={day}/a.parquet")
        shutil.rmtree("lake/_delta_log", ignore_errors=True)
        days = deltalake.Schema([deltalake.Field("day", "date")])
        deltalake.convert_to_deltalake("lake", partition_by=days, partition_strategy="hive")

    ingest = {"input": "lake", "span_column": "day", "backfill": "all", "split": {"all": 1}}
    config = PipelineConfig.parse(SETTINGS | {"ingest": ingest})
    commit("2024-01-01")
    commit("2024-01-02")
    assert [it.accepted_by for it in run_spans(config)] == ["checks"] * 2
    commit("2024-01-03", tip=[0.5] * 120)
    assert [[it.feature for it in run.anomalies] for run in run_spans(config)] == [[], [], ["tip"]]


def test_a_curated_schema_applies_from_the_first_run():
    write(1)
    Path("schema.pbtxt").write_text('feature { name: "stars" type: INT int_domain { max: 4 } }')
    assert run(schema="schema.pbtxt", exempt=["id", "key", "colour", "fare"]) == (None, {"stars"})


def test_the_commands_and_an_acceptance_that_covers_only_the_data_seen():
    def invoke(*arguments):
        return CliRunner().invoke(pipeline, [*arguments, "p.yaml"], catch_exceptions=False)

    Path("p.yaml").write_text(json.dumps({**SETTINGS, "runner": "beam"}))
    with pytest.raises(UsageError, match="Run it first"):
        invoke("accept")
    write(1)
    write(2, mean=20)
    with pytest.raises(HeadwaterError, match=r"accept p\.yaml --span 2") as raised:
        invoke("run", "--backfill=all")
    assert raised.value.exit_status == 1
    assert "Accepted span 2" in invoke("accept", "--span=2").stdout
    write(2, mean=30)
    assert run() == (None, {"fare"})


def test_no_value_of_a_private_input_is_open_to_other_users():
    for span, colours in enumerate([("red", "secret"), ("secret", "secret-too")], 1):
        write(span, colours=colours)
        Path(f"data/s{span}/a.csv").chmod(0o600)
        run()
    telling = [it for it in Path().rglob("*") if it.is_file() and b"secret" in it.read_bytes()]
    assert {"FeatureStats.pb", "SchemaDiff.pb", "schema.pbtxt"} <= {it.name for it in telling}
    assert not [it for it in telling if all(part.stat().st_mode & 0o005 for part in [it, *it.parents[:-1]])]
