"""Which line of a CSV file is the header, and what belongs to a separator or a quote."""

import gzip
import io
import json
from pathlib import Path

import pandas as pd
import pytest
from oracles import column, kinds, rows

from headwater import DataError


@pytest.fixture(params=["plain", "compressed", "tiny files", "cut"])
def read(request, convert, monkeypatch):
    """Ingests a head and many copies of a body, stored in one of four ways. Gives one copy's rows."""

    def run(head, body, **options):
        copies = 1 if request.param == "plain" else 40
        content = {"a.csv": head + body * copies}
        if request.param == "compressed":
            content = {"a.csv.gz": gzip.compress(content["a.csv"].encode())}
        elif request.param == "tiny files":
            content = {f"{n:02}.csv": head + body for n in range(copies)}
        elif request.param == "cut":
            monkeypatch.setattr("headwater.engine.plan.MIN_WEIGHT", 1)
        found = rows(convert(content, **options))
        assert found == found[: len(found) // copies] * copies
        return found[: len(found) // copies]

    return run


@pytest.mark.parametrize(
    "text",
    [
        "Al,30\nBo,41\nCy,25\n",
        "Al,30\n",
        "Al,1990\nBo,1985\n",
        "Al,1950,2010\nBo,1932,1999\n",
        "5.1,3.5,1.4,0.2,setosa\n4.9,3.0,1.4,0.2,setosa\n",
        "39, State-gov, 77516, <=50K\n50, Private, 83311, <=50K\n",
        "a,1,2,3\nb,4,5,6\n",
        "0,Al\n1,Bo\n2,Cy\n",
        "0,1,cat\n1,0,dog\n",
        "x;1,5\ny;2\n",
        "?,7,Al\n3,8,Bo\n",
        "2024-01-01,rain\n2024-01-02,sun\n",
        "al@example.com,Al\nbo@example.com,Bo\n",
        "img_1.png,cat\nimg_2.png,dog\n",
        "ham\tsee you\nspam\twin now\nham\tok\nham\tlater\n",
        "low,low,big\nhigh,low,small\nlow,high,big\n",
    ],
)
def test_a_first_row_of_data_is_not_taken_for_names(convert, text):
    with pytest.raises(DataError, match=r"line 1: .*header to false.*list of names"):
        convert(text)
    assert convert(text, header=False).rows == {"all": text.count("\n")}


def test_no_header_however_the_file_is_stored(read):
    with pytest.raises(DataError, match="header to false"):
        read("", "Al,30\nBo,41\n")
    assert read("", "Al,30\nBo,41\n", header=["name", "age"]) == [
        {"name": [b"Al"], "age": [30]},
        {"name": [b"Bo"], "age": [41]},
    ]


@pytest.mark.parametrize(
    "text",
    [
        "land,2019,2020\nDE,83,84\nFR,67,68\n",
        "land,2020,2019\nDE,2100,1980\nFR,670,6800\n",
        "land,2019\nDE,83.1\nFR,67.4\n",
        "0,1,2,label\n5,3,1,a\n4,3,2,b\n",
        "0,1,label\n0.5,3,a\n4,3,b\n",
        "0,label\n0.5,a\n0.25,b\n",
        "id,305,101\n1,7,8\n2,9,10\n",
        "sample,400,410,420\na,0.1,0.2,0.3\nb,0.4,0.5,0.6\n",
        "land,1/22/20,1/23/20\nDE,0,1\nFR,2,3\n",
        "x1,x2\n1,2\n3,4\n",
        "word,kind\nword,noun\nrun,verb\n",
        "name,town\nAl,Ayr\nname,town\nBo,Rye\n",
    ],
)
def test_a_header_stays_one(convert, text):
    assert sorted(kinds(convert(text))) == sorted(text.split("\n")[0].split(","))


def test_the_message_for_a_repeated_name_offers_no_header(convert):
    with pytest.raises(DataError, match=r"more than once.*header to false"):
        convert("x,x,y\na,b,c\n")


@pytest.mark.parametrize(
    ("head", "body"),
    [
        ("tree,kind\n", "fir,soft,\noak,,\n"),
        ("tree,kind\r\n", "fir,soft,,\r\noak,,,\r\n"),
        ("tree,kind,\n", "fir,soft\noak,\n"),
        ("tree, kind\n", "fir, soft, \noak, , \n"),
        ("Trees\n\ntree\tkind\n", "fir\tsoft\t\noak\t\t\n"),
    ],
)
def test_a_separator_at_the_end_of_every_row(read, head, body):
    assert read(head, body) == [{"tree": [b"fir"], "kind": [b"soft"]}, {"tree": [b"oak"], "kind": []}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tree,kind\nt1,oak\n" + "".join(f"t{n},ash,tall\n" for n in range(60)), "line 3, .*3 cells"),
        ("town,land\nr,Ayr,UK\ns,Pau,FR\nt,Ulm,DE\n", "line 2, .*as in R"),
        ('"mpg","cyl"\n"Mazda",21,6\n"Fiat",32,4\n', "line 2, .*as in R"),
        ("a,b\nx,y,z\n1,2,3\n4,5,6\n", "line 2, .*set header to the line"),
        ("name\nSmith, Al\nDoe, Bo\nRoe, Cy\n", "line 2, .*delimiter to ''"),
        ("tags\nred|big\nblue|small\nold|new\n", "line 2, .*delimiter to ''"),
        ("price\n4,25\n12,5\n", "line 2, .*delimiter to ''"),
        ("a,b\n" + "1,2,\n" * 50 + "1,2,3\n", "line 52, .*goes on after"),
        ("a,b\n" + "1,2,\n" * 50 + "1,\n", "line 52, .*lacks the separator"),
        ("text,\nhello,good\nbye,bad\n", "line 1: .*Set header to 2"),
    ],
)
def test_a_line_that_could_be_the_header_is_not_skipped(convert, text, message):
    with pytest.raises(DataError, match=message):
        convert(text)


@pytest.mark.parametrize(
    ("name", "options"), [("a.csv", {"delimiter": ""}), ("a.csv", {"header": True}), ("a.tsv", {})]
)
def test_one_column_whose_values_hold_a_separator(convert, name, options):
    assert column(convert("name\nDoe, Al\nRoe, Bo\n", name, **options), "name") == [
        [b"Doe, Al"],
        [b"Roe, Bo"],
    ]


@pytest.mark.parametrize("title", ["Staff\n\n", "# staff\n", "Exported: today\n", "Our staff,,\n"])
def test_a_title_above_text_alone(convert, title):
    assert column(convert(title + "name,job,town\nAl,cook,Ayr\nBo,vet,Rye\n"), "name") == [[b"Al"], [b"Bo"]]


def test_a_title_above_years(convert):
    assert column(convert("People\nland,2019,2020\nDE,83,84\nFR,67,68\n"), "2020") == [[84], [68]]


@pytest.mark.parametrize("separator", "\t|,;")
@pytest.mark.parametrize("last", ['stopped"', '"so" it goes'])
def test_stray_quotes_merge_no_rows(read, separator, last):
    head, body = f"id{separator}text\n", f'1~"It rained\n2~We left\n3~{last}\n4~End\n'.replace("~", separator)
    with pytest.raises(DataError, match=r"line 2: .*3 lines.*Set quote to ''"):
        read(head, body, rejects=1000)
    texts = [b'"It rained', b"We left", last.encode(), b"End"]
    assert read(head, body, quote="") == [{"id": [n + 1], "text": [it]} for n, it in enumerate(texts)]


@pytest.mark.parametrize(
    ("separator", "cell", "options"),
    [("\t", "a\nb", {}), (",", "1 High St\nAyr, UK", {}), ("\t", "a\n2\tb", {"quote": '"'})],
)
def test_a_cell_of_several_lines_is_still_one(convert, separator, cell, options):
    assert column(convert(f'id{separator}text\n1{separator}"{cell}"\n', **options), "text") == [
        [cell.encode()]
    ]


@pytest.mark.parametrize(
    ("head", "body"),
    [
        ("age, job, hours\n", '41, "Cook, head", 38\n29, , 40\n56, Night nurse,\n'),
        ("age, job, hours\n", '41,"Cook, head", 38\n29, , 40\n56, Night nurse,\n'),
        ('"age"; "job"; "hours"\r\n', "41; Cook, head; 38\r\n29;; 40\r\n56; Night nurse; \r\n"),
        ("age,  job,  hours\n", '41,   "Cook, head", 38\n29,  ,  40\n56,  Night nurse, \n'),
        (
            " age | job | hours\n-----+-----+---\n",
            " 41 | Cook, head  | 38\n 29 |  | 40\n 56 | Night nurse | \n",
        ),
    ],
)
def test_a_space_after_every_separator(read, head, body):
    assert read(head, body) == [
        {"age": [41], "job": [b"Cook, head"], "hours": [38]},
        {"age": [29], "job": [], "hours": [40]},
        {"age": [56], "job": [b"Night nurse"], "hours": []},
    ]


@pytest.mark.parametrize(
    ("head", "body", "options", "jobs"),
    [
        ("n, job\n", "1, cook\n2,vet\n", {}, [b" cook", b"vet"]),
        ("n,job\n", "1, cook\n2, vet\n", {}, [b" cook", b" vet"]),
        ("n, job\n", "1, cook\n2, vet\n", {"keep_spaces": True}, [b" cook", b" vet"]),
        ("n, job\n", '1, " cook"\n2, vet \n', {}, [b" cook", b"vet "]),
        ("", "1, cook\n2, vet\n", {"header": ["n", "job"]}, [b"cook", b"vet"]),
    ],
)
def test_which_spaces_are_data(read, head, body, options, jobs):
    assert [row["job"][0] for row in read(head, body, **options)] == jobs


@pytest.mark.parametrize("rule", ["-----,----,----", "--,---,=", "--------------", '"---","---","---"'])
def test_a_rule_under_the_header_is_skipped(read, convert, rule):
    head, body = f"depth,temp,site\n{rule}\n", "1.5,7,a\n3,6,b\n"
    assert read(head, body) == rows(convert("depth,temp,site\n" + body))
    assert "line 2: skipped the row of dashes" in convert(head + body).manifest.notes[0]


def test_single_dashes_under_the_header_are_missing_numbers(convert):
    dataset = convert("depth,temp\n-,-\n1.5,7\n3,6\n")
    assert (column(dataset, "depth"), column(dataset, "temp")) == ([[], [1.5], [3.0]], [[], [7], [6]])
    assert "line 2: a row of dashes" in dataset.manifest.notes[0]


@pytest.mark.parametrize("text", ['a "fine" day', '5"', 'say "a", then', 'C:\\dir, "\\', 'two\n"lines"'])
def test_quotes_after_backslashes(read, text):
    written = text.replace("\\", "\\\\").replace('"', '\\"')
    head, body = "id,text\n", f'1,"{written}"\n2,""\n3,plain\n'
    with pytest.raises(DataError, match=r"line 2.*set escape to '\\'"):
        read(head, body)
    assert pd.read_csv(io.StringIO(head + body), escapechar="\\").text[0] == text
    assert [row["text"] for row in read(head, body, escape="\\")] == [[text.encode()], [], [b"plain"]]


def test_a_backslash_before_other_text_stays(convert):
    assert column(convert('n,path\n1,"C:\\a,b"\n2,D:\\\n', escape="\\"), "path") == [[b"C:\\a,b"], [b"D:\\"]]


SECRET = "078-05-1120"


@pytest.mark.parametrize("leaving", [{"drop": ["ssn"]}, {"select": ["n"]}])
@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.csv", f"n,ssn\n1,a\n2,{SECRET},x\n3,b\n", {"rejects": 1}),
        ("a.csv", f"Of {SECRET}\n\nn,ssn\nkg,{SECRET}\n1,a\n,{SECRET}\n", {"skip_rows": 1, "skip_footer": 1}),
        ("a.csv", f"ssn,n\na,1\nb,2\nNote: {SECRET},\n", {}),
        ("a.jsonl", f'{{"n": 1, "ssn": "a"}}\n{{"ssn": "{SECRET}" "n": 2}}\n', {"rejects": 1}),
        ("a.jsonl", f'{{"n": 1, "ssn": "a"}}\n{{"ssn": "{SECRET}", "n": [1, [2]]}}\n', {"rejects": 1}),
    ],
)
def test_a_column_that_is_left_out_is_written_nowhere(convert, leaving, name, text, options):
    dataset = convert(text, name, **options, **leaving)
    files = [it for it in Path(dataset.uri).parent.rglob("*") if it.is_file()]
    assert not [it for it in files if SECRET.encode() in it.read_bytes()]
    if "rejects" in options:
        assert (
            json.loads(Path(dataset.uri, "rejects.jsonl").read_text())["line"]
            == text.count("\n", 0, text.index(SECRET)) + 1
        )
    else:
        assert dataset.manifest.notes


@pytest.mark.parametrize("header", [False, True])
def test_lines_of_spaces_above_a_table_are_no_rows(convert, header):
    text = "a;b\n" * header + "1;2\n3;4\n"
    assert rows(convert(" \n  \n" + text, header=header)) == rows(convert(text, header=header))
