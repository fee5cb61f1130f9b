import json
import re
import subprocess
import sys
from datetime import date

import pytest
from click.testing import CliRunner
from oracles import column, kinds, write_files

import headwater
from headwater import DataError, UsageError
from headwater.cli import headwater as command


@pytest.fixture
def tree(tmp_path):
    """Writes files whose one row is their own path, and returns an ingest over them."""

    def lay_out(*paths, **contents):
        write_files(tmp_path / "in", {path: f"k,v\nk,{path}\n" for path in paths} | contents)

    def ingest(pattern=None, function=headwater.ingest, **options):
        single = {} if "input_split" in options else {"split": {"all": 1}}
        return function(
            tmp_path / "in", tmp_path / "out", pattern=pattern, shuffle=False, **single, **options
        )

    ingest.lay_out = lay_out
    ingest.day = lambda span, *cells: lay_out(
        **{f"{span}.csv": "k,v\n" + "".join(f"k,{it}\n" for it in cells)}
    )
    return ingest


def paths(dataset):
    return [path.decode() for (path,) in column(dataset, "v")]


@pytest.mark.parametrize(
    ("pattern", "chosen", "others", "span", "version"),
    [
        ("s{SPAN}/*", "s10/a.csv", ["s9/a.csv", "s_tmp/a.csv", "s1_1/a.csv", "s11/_SUCCESS"], 10, None),
        ("s{SPAN}/*", "s02/a.csv", ["s01/a.csv"], 2, None),
        ("s{SPAN:2}/*", "s07/a.csv", ["s100/a.csv", "s8/a.csv"], 7, None),
        ("d-{SPAN}-*", "d-2-00000-of-00009.csv", ["d-1-00008-of-00009.csv"], 2, None),
        ("*{SPAN}.csv", "day12.csv", ["day9.csv"], 12, None),
        ("s{SPAN}/v{VERSION}/*", "s2/v10/a.csv", ["s2/v9/a.csv", "s1/v11/a.csv"], 2, 10),
        ("{YYYY}-{MM}-{DD}/*", "2024-01-02/a.csv", ["2024-1-3/a.csv", "2024-13-01/a.csv"], 19724, None),
        ("{YYYY}{MM}{DD}_{VERSION:2}.csv", "20240102_03.csv", ["20240101_04.csv"], 19724, 3),
        ("**/[ab]?.csv", "x/y/a1.csv", ["x/c1.csv", ".x/a1.csv"], 0, None),
    ],
)
def test_the_latest_span_and_version(tree, pattern, chosen, others, span, version):
    tree.lay_out(chosen, *others)
    dataset = tree(pattern)
    assert (paths(dataset), dataset.span, dataset.version) == ([chosen], span, version)


@pytest.mark.parametrize(
    "pattern", ["{SPAN}/{SPAN}", "{SPAN}{YYYY}{MM}{DD}", "{YYYY}{MM}", "{VERSION}", "{SPAN:0}", "{span}"]
)
def test_wrong_patterns_are_refused(tree, pattern):
    with pytest.raises(UsageError, match="The pattern"):
        tree(pattern)


def test_a_span_by_number_or_date(tree):
    tree.lay_out("2024-01-01.csv", "2024-01-02.csv")
    for span in (19723, "2024-01-01", date(2024, 1, 1)):
        assert paths(tree("{YYYY}-{MM}-{DD}.csv", span=span)) == ["2024-01-01.csv"]
    with pytest.raises(DataError, match="no span 5. .* 19723 to 19724, which are 2024-01-01 and 2024-01-02"):
        tree("{YYYY}-{MM}-{DD}.csv", span=5)


def test_two_spellings_of_a_span_are_not_merged(tree):
    tree.lay_out("2.csv", "02.csv")
    with pytest.raises(DataError, match="spell span 2 in two ways"):
        tree("{SPAN}.csv")


def test_the_input_split_that_is_behind_is_named(tree):
    tree.lay_out("train/0.csv", "train/1.csv", "eval/0.csv")
    splits = {"eval": "eval/{SPAN}.csv", "train": "train/{SPAN}.csv"}
    with pytest.raises(DataError, match="'eval' is behind: 'train' has span 1"):
        tree(input_split=splits)
    assert paths(tree(input_split=splits, span=0)) == ["eval/0.csv", "train/0.csv"]


def test_a_window_takes_the_highest_version_of_each_span(tree):
    tree.lay_out("1-1.csv", "2-1.csv", "2-2.csv", "5-1.csv", "6-1.csv")
    pattern = "{SPAN}-{VERSION}.csv"
    assert paths(tree(pattern, window=2, span=5)) == ["2-2.csv", "5-1.csv"]
    assert tree(pattern, window="all").manifest.spans == [1, 2, 5, 6]
    assert tree(pattern, window="all", first_span=3).manifest.spans == [5, 6]


def test_a_backfill_skips_finished_spans(tree):
    tree.lay_out("1.csv", "2.csv", "4.csv", "5.csv")
    tree("{SPAN}.csv", span=2)
    datasets = tree("{SPAN}.csv", headwater.backfill, spans="..4")
    assert [(it.span, it.reused) for it in datasets] == [(1, False), (2, True), (4, False)]


@pytest.mark.parametrize(
    ("pattern", "marker", "files"),
    [
        ("s{SPAN}/*", "DONE", ["s1/a.csv", "s1/DONE", "s2/a.csv", "DONE"]),
        ("s{SPAN}/x/*", "_SUCCESS", ["s1/x/a.csv", "s1/_SUCCESS", "s2/x/a.csv"]),
        ("s{SPAN}.csv", "done/{SPAN}", ["s1.csv", "done/1", "s2.csv"]),
    ],
)
def test_only_marked_spans_are_taken(tree, pattern, marker, files):
    tree.lay_out(*files)
    assert paths(tree(pattern, marker=marker)) == files[:1]


def test_a_dry_run_shows_the_inputs_and_writes_nothing(tree, tmp_path):
    tree.lay_out("1.csv", "2.csv")
    command = [
        "ingest",
        tmp_path / "in",
        tmp_path / "out",
        "--pattern",
        "{SPAN}.csv",
        "--backfill",
        "all",
        "--dry-run",
    ]
    printed = subprocess.check_output([sys.executable, "-m", "headwater", *command, "--json"], text=True)
    assert [it["inputs"][0]["uri"][-5:] for it in map(json.loads, printed.splitlines())] == ["1.csv", "2.csv"]
    assert "2.csv" in subprocess.check_output([sys.executable, "-m", "headwater", *command], text=True)
    assert not (tmp_path / "out").exists()


def test_a_folder_with_data_below_it_asks_for_a_pattern(tree):
    tree.lay_out("train/a.csv", "b.csv")
    with pytest.raises(DataError, match=r"data in a subfolder.*'train/\*'"):
        tree()


def test_types_pass_from_span_to_span(tree):
    for span, cells in enumerate([["1.5"], ["2"], [""], ["NA"], ["3"]]):
        tree.day(span, *cells)
    datasets = tree("{SPAN}.csv", headwater.backfill)
    assert [kinds(it)["v"] for it in datasets] == ["float"] * 5
    assert [it.manifest.inherited.source for it in datasets[1:]] == [it.id for it in datasets[:-1]]


@pytest.mark.parametrize("spans", ["all", "1..2"])
def test_a_backfill_tells_of_a_later_span_with_other_types(tree, caplog, spans):
    for span, cell in enumerate(["1.5", "2", "3"], 1):
        tree.day(span, cell)
    tree("{SPAN}.csv")
    tree("{SPAN}.csv", headwater.backfill, spans=spans)
    (warning,) = caplog.messages
    assert re.match("Span 3 .* of span 2.*: v is int64, not float. .*--types", warning)
    datasets = tree("{SPAN}.csv", headwater.backfill, types={"v": "float"})
    assert [kinds(it)["v"] for it in datasets] == ["float"] * 3 and len(caplog.messages) == 1


def test_list_shows_a_window(tree, tmp_path):
    tree.lay_out("2024-01-30.csv", "2024-01-31.csv")
    for window in (1, 7):
        tree("{YYYY}-{MM}-{DD}.csv", window=window)
    day, window = CliRunner().invoke(command, ["list", str(tmp_path / "out")]).output.splitlines()
    assert "window:" not in day and window.endswith("  window: 2 spans from 2024-01-30")


@pytest.mark.parametrize("first", ["", "NA"])
def test_a_blank_column_passes_on_no_type(tree, first):
    tree.day(1, first)
    tree.day(2, "7")
    assert kinds(tree("{SPAN}.csv", headwater.backfill)[1])["v"] == "int64"


@pytest.mark.parametrize(
    ("before", "after", "afresh"),
    [("1", "1.5", "float"), ("1", "007", "bytes"), ("1.5", "123456789", "int64")],
)
def test_values_that_do_not_fit_stop_the_run(tree, before, after, afresh):
    tree.day(1, before)
    tree("{SPAN}.csv")
    tree.day(2, after)
    with pytest.raises(DataError, match=r"column 'v'.*span before.*--no-inherit"):
        tree("{SPAN}.csv")
    assert kinds(tree("{SPAN}.csv", inherit=False))["v"] == afresh
    assert tree("{SPAN}.csv").reused


def test_numbers_that_inherit_text_are_reported(tree):
    tree.day(1, "A1")
    tree.day(2, "12")
    dataset = tree("{SPAN}.csv", headwater.backfill)[1]
    assert column(dataset, "v") == [[b"12"]]
    assert "stays text" in dataset.manifest.notes[0]


def test_types_come_neither_from_later_spans_nor_from_another_series(tree):
    tree.day(5, "1.5")
    tree.day(3, "1")
    tree.day(4, "2")
    tree("{SPAN}.csv", span=5)
    tree("{SPAN:1}.csv", span=3, types={"v": "text"})
    assert kinds(tree("{SPAN}.csv", span=4))["v"] == "int64"


def test_a_published_span_keeps_its_types(tree):
    tree.day(2, "1")
    first = tree("{SPAN}.csv")
    tree.day(1, "1.5")
    tree("{SPAN}.csv", span=1)
    assert tree("{SPAN}.csv").id == first.id
    tree.day(2, "8")
    assert kinds(tree("{SPAN}.csv"))["v"] == "int64"


def test_a_schema_declares_types_and_is_part_of_the_id(tree, tmp_path):
    tree.day(1, "7")
    for word, kind in (("FLOAT", "float"), ("BYTES", "bytes")):
        (tmp_path / "schema.pbtxt").write_text(f'feature {{ name: "v" type: {word} }}')
        assert kinds(tree(schema=tmp_path / "schema.pbtxt"))["v"] == kind
