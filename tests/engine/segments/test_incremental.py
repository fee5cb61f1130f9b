"""Incremental datasets, judged by ordinary ones that went through the same runs in a root of their own."""

import gzip
import io
import json
import os
import random
import re
import shutil
import time
import uuid
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from oracles import parse, unframe, write_files
from PIL import Image

import headwater
from headwater import storage
from headwater._util.digests import digest
from headwater.dataset import commit
from headwater.dataset.segments import segment_lines
from headwater.engine.merge import stored
from headwater.engine.run import threads
from headwater.engine.segments.sharing import Sharing
from headwater.errors import DataError, UsageError
from headwater.storage import leases

pytestmark = pytest.mark.filterwarnings("ignore::headwater.errors.HeadwaterWarning")
DAYS = {"pattern": "{SPAN}/*", "window": "all"}


def day(span, rows=60, more=None, value=lambda n: n % 7):
    lines = [f"{span * 1000 + n},{value(n)},t{n % 5}" + (f",{n}" if more else "") for n in range(rows)]
    return "\n".join(["id,x,text" + (f",{more}" if more else ""), *lines]) + "\n"


def in_order(dataset, split):
    shards = (gzip.decompress(storage.read_whole(it)) for it in dataset.files(split))
    return [parse(record) for shard in shards for record in unframe(shard)]


def contents(dataset):
    """A feature that a record lacks is the same as one without values."""
    return {
        split: Counter(repr(sorted(it for it in row.items() if it[1])) for row in in_order(dataset, split))
        for split in dataset.rows
    }


def converted(dataset):
    return {it.spans[0]: it.converted for it in dataset.manifest.segments if it.converted}


class Twins:
    def __init__(self, folder):
        self.input, self.root, self._plain = folder / "in", str(folder / "root"), folder / "plain"

    def run(self, files=None, **options):
        write_files(self.input, files or {})
        plain = headwater.ingest(self.input, self._plain, **options)
        dataset = headwater.ingest(self.input, self.root, incremental=True, **options)
        assert contents(dataset) == contents(plain)
        for field in (
            "features",
            "inputs",
            "split_history",
            "rows_read",
            "rows_set_aside",
            "rows_left_out",
            "notes",
        ):
            assert getattr(dataset.manifest, field) == getattr(plain.manifest, field)
        assert headwater.verify(dataset.uri) == []
        self.plain = plain
        return dataset


@pytest.fixture
def twins(tmp_path):
    return Twins(tmp_path)


@pytest.fixture
def small_groups(monkeypatch):
    monkeypatch.setattr("headwater.engine.segments.grouping.GROUP_BYTES", 4000)


@pytest.mark.parametrize("store", ["tmp_path", "minio", "gcs"])
def test_a_window_converts_only_its_new_day_and_outlives_the_one_before(store, twins, request, tmp_path):
    twins.root = f"{request.getfixturevalue(store)}/{uuid.uuid4().hex}"
    options = DAYS | {"window": 3}
    twins.run({f"{n}/a.csv": day(n) for n in (1, 2, 3)}, **options)
    second = twins.run({"4/a.csv": day(4)}, **options)
    assert segment_lines(second.manifest) == [
        "Reused 2 of 3 segments (120 rows).",
        "Converted 1 of 3 segments (60 rows): new or changed files.",
    ]
    headwater.gc(twins.root, keep=1, delete=True)
    assert [it.uri for it in headwater.datasets(twins.root)] == [second.uri]
    assert headwater.verify(second.uri) == []
    assert not [it for it in storage.listing(twins.root) if "lease" in it or "staging" in it]
    headwater.copy(twins.root, tmp_path / "copy")
    twins.root = str(tmp_path / "copy")
    assert list(converted(twins.run({"5/a.csv": day(5)}, **options))) == [5]


def test_a_reused_shard_is_a_link_and_its_readers_go_on(twins):
    first = twins.run({"1/a.csv": day(1)}, **DAYS)
    (entry,) = (storage.store_for(it).stat(it) for it in first.files("train"))
    second = twins.run({"2/a.csv": day(2)}, **DAYS)
    assert any(os.path.samefile(entry.uri, it) for it in second.files("train"))
    assert storage.fetch_now(entry).data


def test_a_reused_shard_is_not_downloaded(twins, minio, monkeypatch):
    write_files(twins.input, {"1/a.csv": day(1)})
    headwater.ingest(twins.input, root := f"{minio}/{uuid.uuid4().hex}", incremental=True, **DAYS)
    write_files(twins.input, {"2/a.csv": day(2)})
    store, read = type(storage.store_for(root)), []
    monkeypatch.setattr(store, "_get", lambda *it, get=store._get: read.append(it[1].uri) or get(*it))
    assert list(converted(headwater.ingest(twins.input, root, incremental=True, **DAYS))) == [2]
    assert read and not [it for it in read if "Split-" in it]


def test_old_segments_are_shared_during_the_conversion_and_go_if_they_turn_stale(twins, monkeypatch):
    options = DAYS | {"inherit": False}
    first, convert, links = twins.run({"1/a.csv": day(1)}, **options), threads.run, []

    def once_shared(*arguments):
        deadline = time.monotonic() + 30
        while not links and time.monotonic() < deadline:
            links.extend(it for it in first.files("train") if os.stat(it).st_nlink > 1)
        return convert(*arguments)

    monkeypatch.setattr(threads, "run", once_shared)
    write_files(twins.input, {"2/a.csv": day(2, value=lambda n: n / 2)})
    second = headwater.ingest(twins.input, twins.root, incremental=True, **options)
    assert links and list(converted(second)) == [1, 2]
    stored = [it for it in storage.listing(second.uri) if "segment-" in it]
    assert len(stored) == len(second.manifest.shards) + 2  # And the statistics of each segment.


def test_daily_datasets_serve_as_segments_and_give_the_bytes_of_one_run(twins, tmp_path):
    write_files(twins.input, {f"{n}/a.csv": day(n, more="late" if n > 2 else None) for n in range(1, 5)})
    headwater.backfill(twins.input, twins.root, pattern="{SPAN}/*", incremental=True)
    stepwise, at_once = (
        headwater.ingest(twins.input, root, incremental=True, **DAYS)
        for root in (twins.root, tmp_path / "new")
    )
    assert not converted(stepwise) and len(converted(at_once)) == 4
    assert stepwise.manifest.shards == at_once.manifest.shards
    assert stepwise.statistics("train") == at_once.statistics("train")


def test_a_new_column_costs_no_old_segment_and_the_statistics_cover_all(twins):
    twins.run({"1/a.csv": day(1)}, missing="no-kind", **DAYS)
    dataset = twins.run({"2/a.csv": day(2, more="tip")}, missing="no-kind", **DAYS)
    assert list(converted(dataset)) == [2]
    ours, theirs = (it.statistics("train").datasets[0] for it in (dataset, twins.plain))
    for one, other in zip(ours.features, theirs.features, strict=True):
        assert one.num_stats.mean == pytest.approx(other.num_stats.mean)
        assert one.num_stats.common_stats == other.num_stats.common_stats
        assert one.num_stats.histograms == other.num_stats.histograms
        assert one.string_stats == other.string_stats


@pytest.mark.parametrize("options", [{}, {"split_by": "x"}, {"payload": "sequence_example"}])
def test_a_widened_type_redoes_the_segments_that_have_it(twins, options):
    options = options | DAYS | {"inherit": False}
    if "payload" in options:
        options["statistics"] = False
    first = twins.run({"1/a.csv": day(1), "2/a.csv": "id\n1\n2\n"}, **options)
    second = twins.run({"3/a.csv": day(3, value=lambda n: n / 2)}, **options)
    assert converted(second)[1] == "x was int64 and is now float"
    assert (2 in converted(second)) == ("split_by" in options)
    old, new = ({row["id"][0] for row in in_order(it, "eval")} for it in (first, second))
    assert old == {it for it in new if it < 3000}


def test_other_files_decide_a_decimal_mark_and_a_spelling(twins):
    twins.run({"1/a.csv": "id;Fee\n1;1.234\n2;3.500\n"}, inherit=False, **DAYS)
    twins.run({"0/a.csv": "id;fee\n3;2.5\n"}, inherit=False, **DAYS)
    dataset = twins.run({"2/a.csv": 'id,fee\n4,"1,234"\n'}, inherit=False, **DAYS)
    assert [1234.0] in [row["fee"] for split in dataset.rows for row in in_order(dataset, split)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 2))))
@pytest.mark.parametrize("spanned", [True, False])
def test_random_changes_give_the_rows_and_splits_of_an_ordinary_run(twins, small_groups, seed, spanned):
    chance = random.Random(seed)
    values = [lambda: chance.randrange(50)] * 6 + [lambda: None, chance.random, lambda: f"t{chance.random()}"]

    def content():
        columns = {name: chance.choice(values) for name in chance.sample("abcd", chance.randint(1, 3))}
        rows = ({"id": chance.random()} | {name: it() for name, it in columns.items()} for _ in range(30))
        return "".join(json.dumps(it) + "\n" for it in rows)

    reused = 0
    for _ in range(12):
        files = sorted(twins.input.rglob("*.jsonl"))
        if len(files) > 3 and chance.random() < 0.25:
            chance.choice(files).unlink()
        else:
            name = (f"{chance.randrange(6)}/" if spanned else "") + f"{chance.randrange(9)}.jsonl"
            write_files(twins.input, {name: content()})
        options = DAYS | {"inherit": False} if spanned else {}
        try:
            dataset = twins.run(**options)
        except DataError as error:
            with pytest.raises(DataError, match=f"^{re.escape(str(error))}$"):
                headwater.ingest(twins.input, twins.root, incremental=True, **options)
            dataset = twins.run(resplit=True, **options)
        reused += sum(not it.converted for it in dataset.manifest.segments)
    assert reused > 3


def test_small_appends_share_segments_and_each_redoes_one(twins, monkeypatch):
    monkeypatch.setattr("headwater.engine.segments.grouping.GROUP_BYTES", 20_000)
    twins.run({f"{n:03}.csv": day(n, 3) for n in range(0, 400, 2)})
    segments = twins.run({"101.csv": day(101, 3)}).manifest.segments
    assert 3 < len(segments) < 25 and sum(bool(it.converted) for it in segments) in (1, 2)


def test_a_long_window_joins_its_small_spans(twins):
    twins.run({f"{n}/a.csv": day(n, 2) for n in range(120)}, **DAYS)
    assert len(twins.run({"120/a.csv": day(120, 2, "tip")}, **DAYS).manifest.segments) < 4


def test_the_order_of_the_names_mixes_the_spans_unless_shuffle_is_off(twins):
    options = DAYS | {"split": {"all": 1}, "shard_size": 500}
    dataset = twins.run({f"{n}/a.csv": day(n, 400) for n in (1, 2, 3)}, **options)
    assert dataset.files("all") == sorted(dataset.files("all"))
    assert len({it.segment for it in dataset.manifest.shards[:4]}) == 3
    ordered = twins.run(shuffle=False, **options)
    assert in_order(ordered, "all") == in_order(twins.plain, "all")


def test_a_failed_runs_segments_are_used_by_the_next(twins, monkeypatch):
    write_files(twins.input, {"1/a.csv": day(1), "2/a.csv": day(2), "3/a.csv": "id,x,text\n1,2\n"})
    with pytest.raises(DataError, match=r"3/a\.csv, line 2"):
        headwater.ingest(twins.input, twins.root, incremental=True, **DAYS)
    assert list(converted(twins.run({"3/a.csv": day(3)}, **DAYS))) == [3]
    assert not [it for it in os.listdir(twins.root) if it.startswith((".staging", ".lease"))]


@pytest.mark.parametrize("pattern", ["Split-train/*", "segments/index", "segments/*.statistics"])
def test_a_damaged_segment_is_converted_again(twins, pattern):
    first = twins.run({"1/a.csv": day(1)}, **DAYS)
    for file in Path(first.uri).glob(pattern):
        file.write_bytes(file.read_bytes()[:-3])
    assert list(converted(twins.run({"2/a.csv": day(2)}, **DAYS))) == [1, 2]


def test_a_dataset_that_is_deleted_while_its_segments_are_taken_costs_only_time(twins, monkeypatch):
    first, start = twins.run({"1/a.csv": day(1)}, **DAYS), Sharing.start
    monkeypatch.setattr(Sharing, "start", lambda *it: shutil.rmtree(first.uri, True) or start(*it))
    assert "gone" in converted(twins.run({"2/a.csv": day(2)}, **DAYS))[1]


@pytest.mark.parametrize(
    "options",
    [
        {"where": "tip > 20 OR x = 1", "derive": {"twice": "2 * x"}, "drop": ["x"]},
        {"where": "id > 2000", "sample": 0.5},
        {"select": ["id", "tip"], "rename": {"tip": "fee"}, "split_by": "fee"},
    ],
)
def test_row_operations_see_the_columns_of_all_segments(twins, options):
    options = options | DAYS | {"inherit": False}
    twins.run({"1/a.csv": day(1), "2/a.csv": day(2, more="tip")}, **options)
    assert list(converted(twins.run({"3/a.csv": day(3)}, **options))) == [3]
    twins.run({"4/a.csv": day(4, value=lambda n: n / 2)}, **options)


def test_an_expression_that_no_segment_can_serve_is_refused(twins):
    write_files(twins.input, {"1/a.csv": day(1), "2/a.csv": day(2)})
    with pytest.raises(UsageError, match="nope"):
        headwater.ingest(twins.input, twins.root, incremental=True, where="nope > 1", **DAYS)


@pytest.mark.parametrize("store", ["tmp_path", "minio"])
def test_a_run_never_clears_a_leased_dataset_that_has_its_segments(twins, store, request):
    twins.root = f"{request.getfixturevalue(store)}/{uuid.uuid4().hex}"
    folder = twins.run({"1/a.csv": day(1)}, **DAYS).uri
    if store == "tmp_path":  # As another run's is, just before it is published.
        folder = shutil.copytree(folder, f"{twins.root}/.staging-0123456789ab")
    leases.grant(folder)
    files = storage.listing(folder).keys()
    twins.run({"2/a.csv": day(2)}, **DAYS)
    assert storage.listing(folder).keys() == files and leases.is_held(folder)


def test_the_tools_take_it_for_an_ordinary_dataset(twins, tmp_path):
    first = twins.run({"1/a.csv": day(1)}, **DAYS)
    second = twins.run({"2/a.csv": day(2, more="tip")}, **DAYS)
    ours, theirs = (it.to_arrow().sort_by("id") for it in (second, twins.plain))
    assert ours.to_pylist() == theirs.to_pylist()
    assert "tip" in str(headwater.diff(first, second))
    assert second.uri in str(headwater.lineage(twins.input / "1/a.csv", twins.root))
    headwater.export(second, tmp_path / "export", to="parquet")
    assert sum(pq.read_table(it).num_rows for it in (tmp_path / "export").rglob("*.parquet")) == 120


def test_bad_rows_count_against_one_limit(twins):
    dataset = twins.run({f"{n}/a.csv": day(n) + "1\n" for n in (1, 2)}, rejects=2, **DAYS)
    assert (
        Path(dataset.uri, "rejects.jsonl").read_text() == Path(twins.plain.uri, "rejects.jsonl").read_text()
    )
    write_files(twins.input, {"3/a.csv": day(3) + "1\n"})
    with pytest.raises(DataError, match=r"3/a\.csv, line 62.*At most 2 rows"):
        headwater.ingest(twins.input, twins.root, incremental=True, rejects=2, **DAYS)


def test_input_splits_and_an_empty_split(twins):
    splits = {"train": "a*", "eval": "b*"}
    dataset = twins.run({"a.csv": day(1), "b.csv": "id,x,text\n"}, input_split=splits)
    assert dataset.rows == {"train": 60, "eval": 0} and len(dataset.files("eval")) == 1


def test_parquet_shards_all_have_the_same_columns(twins):
    for span, columns in enumerate([{"a": [1, 2]}, {"a": [3], "b": ["x"]}]):
        write_files(twins.input, {f"{span}/a.parquet": pa.table(columns)})
        dataset = headwater.ingest(twins.input, twins.root, incremental=True, payload="parquet", **DAYS)
    files = [file for split in dataset.rows for file in dataset.files(split)]
    assert sorted(pa.concat_tables(map(pq.read_table, files))["a"].to_pylist()) == [[1], [2], [3]]


def test_what_only_all_files_show_is_still_refused(twins, small_groups):
    write_files(twins.input, {"a.csv": day(1, 500), "b.csv": day(2, 500, "tip")})
    with pytest.raises(DataError, match="does not have the columns of"):
        headwater.ingest(twins.input, twins.root, incremental=True)
    with pytest.raises(UsageError, match="there is no column 'nope'"):
        headwater.ingest(twins.input, twins.root, incremental=True, drop=["tip", "nope"])


@pytest.mark.parametrize("options", [{"shards": 2}, {"context_columns": ["x"]}, {"distinct": True}])
def test_options_that_need_all_rows_at_once_are_refused(twins, options):
    with pytest.raises(UsageError, match="incremental"):
        headwater.ingest(twins.input, twins.root, incremental=True, **options)


@pytest.mark.tfx
def test_beam_converts_the_same_segments(twins, tmp_path, monkeypatch):
    options = DAYS | {"incremental": True, "inherit": False}
    steps = [{"1/a.csv": day(1), "2/a.csv": day(2, value=lambda n: n / 2)}, {"3/a.csv": day(3)}]
    for files in steps:
        write_files(twins.input, files)
        expected = headwater.ingest(twins.input, tmp_path / "threads", **options)
        with monkeypatch.context() as patch:
            patch.delattr(threads, "run")
            dataset = headwater.ingest(
                twins.input, twins.root, beam_args=["--runner=DirectRunner"], **options
            )
        assert dataset.manifest.shards == expected.manifest.shards
        assert storage.listing(dataset.uri).keys() == storage.listing(expected.uri).keys()
    assert list(converted(dataset)) == [3]


def test_the_stored_form_changes_only_with_its_version():
    fields = {record.__name__: names for record, names in stored._FIELDS.items()}
    assert (stored.VERSION, digest(fields)) == (1, "61aefca265c28c0722df"), (
        "Raise VERSION, and then record the new digest"
    )


def test_images_keep_the_label_numbers_of_the_whole(twins):
    def png(shade):
        Image.new("L", (2, 2), shade).save(buffer := io.BytesIO(), "PNG")
        return buffer.getvalue()

    options = {"pattern": "{SPAN}/*/*.png", "window": "all"}
    twins.run({"1/dog/a.png": png(1), "2/cat/a.png": png(2), "2/dog/a.png": png(3)}, **options)
    assert list(converted(twins.run({"3/ant/a.png": png(4)}, **options))) == [3]


def test_a_backfill_with_nothing_to_do_lists_its_root_once(twins, monkeypatch):
    write_files(twins.input, {f"{n}/a.csv": day(n, 2) for n in range(12)})
    first = headwater.backfill(twins.input, twins.root, pattern="{SPAN}/*")
    listed, names_in = [], commit.names_in
    monkeypatch.setattr(commit, "names_in", lambda *it: listed.append(it) or names_in(*it))
    again = headwater.backfill(twins.input, twins.root, pattern="{SPAN}/*")
    assert [it.uri for it in again] == [it.uri for it in first] and len(listed) <= 3


def test_rows_that_0_1_0_split_stay_in_their_splits(twins):
    write_files(twins.input, {"1/a.csv": day(1), "2/a.csv": day(2, more="tip")})
    for root in (twins.root, twins._plain):  # That release recorded no history.
        file = Path(headwater.ingest(twins.input, root, **DAYS).uri, "manifest.json")
        file.write_text(
            json.dumps(json.loads(file.read_text()) | {"split_history": None, "rules_version": 1})
        )
    twins.run({"3/a.csv": day(3)}, **DAYS)


@pytest.mark.parametrize("third", ["tip", None])
def test_the_day_with_an_expressions_column_leaves_the_window(tmp_path, third):
    def ingest(root, **more):
        options = {"pattern": "{SPAN}/*", "window": 2, "derive": {"untipped": "tip IS NULL"}}
        return headwater.ingest(tmp_path / "in", tmp_path / root, **options, **more)

    write_files(tmp_path / "in", {"1/a.csv": day(1, more="tip"), "2/a.csv": day(2)})
    ingest("parts", incremental=True), ingest("whole")
    write_files(tmp_path / "in", {"3/a.csv": day(3, more=third)})
    if third:
        assert contents(ingest("parts", incremental=True)) == contents(ingest("whole"))
    else:
        with pytest.raises(UsageError, match="no column 'tip'"):
            ingest("parts", incremental=True)


def test_an_expression_is_not_blamed_for_an_empty_day(tmp_path):
    def ingest(**more):
        return headwater.ingest(tmp_path / "in", tmp_path / "out", **DAYS, **options, **more)

    options = {"derive": {"b": "a + 1"}, "incremental": True}
    write_files(tmp_path / "in", {"1/a.jsonl": ""})
    with pytest.raises(DataError, match="holds no rows"):
        ingest()
    assert not any(ingest(allow_empty=True).rows.values())
    write_files(tmp_path / "in", {"2/a.jsonl": '{"a": 1}'})
    dataset = ingest(allow_empty=True)
    assert [row["b"] for split in dataset.rows for row in dataset.to_arrow(split).to_pylist()] == [2]


def test_a_split_whose_rows_all_lack_a_column_counts_it_as_missing(tmp_path):
    write_files(tmp_path / "in", {"1/a.jsonl": '{"id": 1}\n', "2/a.jsonl": '{"id": 9, "late": 1}\n'})
    options = DAYS | {"split_by": "id", "split_range": {"train": "..5", "eval": "6.."}}
    full, parts = (
        headwater.ingest(tmp_path / "in", tmp_path / str(it), incremental=it, **options)
        for it in (False, True)
    )
    assert len(full.statistics("train").datasets[0].features) == 2
    assert parts.statistics("train") == full.statistics("train")
