"""The spans in a split history."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import write_files

import headwater
from headwater.dataset.manifest import HashedColumns
from headwater.dataset.spans import SpanSet


@given(st.sets(st.integers(-9, 30), min_size=1))
def test_any_spans_come_back(spans):
    stored = HashedColumns(spans=SpanSet.of(spans), names=[]).model_dump_json()
    found = HashedColumns.model_validate_json(stored).spans
    assert list(found) == [it for it in range(-12, 33) if it in found] == sorted(spans)


def test_the_stored_text():
    assert str(SpanSet.of([*range(1, 31), *range(40, 101, 10), 107])) == "1..30,40..100/10,107"


@pytest.mark.parametrize("text", ["", "3..1", "1..5/0", "1,,2"])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="not a range"):
        SpanSet.of(text)


def test_a_manifest_does_not_grow_with_the_spans_before_it(tmp_path):
    write_files(tmp_path / "in", {f"{span}.csv": "n\n1\n" for span in range(100, 170, 7)})
    datasets = headwater.backfill(tmp_path / "in", tmp_path / "out", pattern="{SPAN}.csv", statistics=False)
    sizes = [len(it.manifest.to_bytes()) for it in datasets[2:]]
    assert max(sizes) - min(sizes) < 15  # A time may lack its fraction.
    assert list(datasets[-1].manifest.split_history.columns[0].spans) == list(range(100, 170, 7))
