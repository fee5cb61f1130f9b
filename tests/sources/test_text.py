"""Plain text against bytes.splitlines."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import column, rows

from headwater import DataError


@given(text=st.text("a7 é\n\r", min_size=1, max_size=200), window=st.integers(3, 50), bom=st.booleans())
def test_each_line_is_a_row(convert, small_units, monkeypatch, text, window, bom):
    monkeypatch.setattr("headwater.sources.lines.WINDOW_BYTES", window)
    dataset = convert("\ufeff" * bom + text, "a.txt", format="text")
    assert column(dataset, "text") == [[line] for line in text.encode().splitlines()]


def test_each_file_is_a_row(convert):
    assert rows(convert({"a.txt": "\ufeffone\r\ntwo\n", "b.txt": "007"}, format="text-files")) == [
        {"text": [b"one\r\ntwo\n"], "path": [b"a.txt"]},
        {"text": [b"007"], "path": [b"b.txt"]},
    ]


def test_a_files_name_need_not_be_utf8(convert):
    dataset = convert({"caf\udce9.txt": "one"}, format="text-files")
    assert rows(dataset) == [{"text": [b"one"], "path": [rb"caf\udce9.txt"]}]


@pytest.mark.parametrize("format_name", ["text", "text-files"])
@pytest.mark.parametrize(("saved", "wrong"), [("cp1252", "utf-8"), ("utf-16", "utf-8"), ("cp1252", "ascii")])
def test_other_encodings(convert, format_name, saved, wrong):
    content = "café".encode(saved)
    assert column(convert(content, "a.txt", format=format_name, encoding=saved), "text") == [
        ["café".encode()]
    ]
    with pytest.raises(DataError, match=rf"a\.txt.*is not {wrong} text\. Set encoding"):
        convert(content, "a.txt", format=format_name, encoding=wrong)
