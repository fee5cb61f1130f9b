import gzip
import io
import json
import tarfile
from pathlib import Path

import pytest
from oracles import column, rows

from headwater.errors import DataError


def shard(files, layout=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w", format=layout) as archive:
        for name, data in files:
            member = tarfile.TarInfo(name)
            if isinstance(data, bytes):
                member.size, member.mtime = len(data), 1.5
            else:
                member.type, data = data[0], b""
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


@pytest.mark.parametrize("layout", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_row_for_each_key(convert, layout):
    key = f"{'v1.0é' * 20}/a"
    files = [
        ("v1", [tarfile.DIRTYPE]),
        (f"{key}.JPG", b"\xff" * 512),
        ("._a.jpg", b"macOS"),
        (f"{key}.seg.cls", b"3\n"),
        (f"{key}.json", b'{\r\n "size": [2, 3], "by": {"id": "007"}\n}\n'),
        ("README", b""),
        ("b.txt", "é".encode()),
    ]
    for name, data in {"a.tar": (plain := shard(files, layout)), "a.tar.gz": gzip.compress(plain)}.items():
        dataset = convert({name: data})
        assert [{name: it for name, it in row.items() if it} for row in rows(dataset)] == [
            {"__key__": [key.encode()], "jpg": [b"\xff" * 512], "seg.cls": [3]}
            | {"json.size": [2, 3], "json.by.id": [b"007"]},
            {"__key__": [b"b"], "txt": ["é".encode()]},
        ]
        assert any("1 of its files" in it for it in dataset.manifest.notes)


def test_fields_stay_with_their_keys(convert, monkeypatch):
    monkeypatch.setattr("headwater.sources.webdataset._BATCH_BYTES", 50_000)
    documents = [{"n": n, "x": [n] if n > 70 else n} if n % 3 else None for n in range(200)]
    files = [
        (f"{n}.{kind}", json.dumps(it).encode())
        for n, doc in enumerate(documents)
        for kind, it in (("cls", n), ("json", doc), ("bin", 0))
    ]
    dataset = convert({"joined.tar": shard(files[:300]) + shard(files[300:])}, drop="bin")
    assert column(dataset, "cls") == [[n] for n in range(200)]
    assert [it or None for it in column(dataset, "json.n")] == [it and [it["n"]] for it in documents]
    assert "bin" not in rows(dataset)[0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (shard([("a.x", b"1"), ("b.x", b"1"), ("a.y", b"1")]), "a.y occurs twice"),
        (shard([("a.x", b"1"), ("a.x", b"1")]), "a.x occurs twice"),
        (shard([("a.cls", b"1"), ("b.cls", b"cat")]), "b.cls is not an integer"),
        (shard([("a.txt", b"\xff")]), "a.txt is not UTF-8"),
        (shard([("a.json", b"{}"), ("b.json", b"{,}"), ("c.json", b"{}")]), "row 2: b.json.*not valid JSON"),
        (shard([("a.x", [tarfile.SYMTYPE])]), "a.x is a link"),
        (shard([("a.x", b"1" * 600)])[:1800], "cut short"),
        (shard([("a.x", b"1" * 600)])[:2560], "cut short"),
        (b"X" + shard([("a.x", b"1")])[1:], "damaged"),
    ],
    ids=range(9),
)
def test_faults_are_named(convert, data, message):
    with pytest.raises(DataError, match=rf"a\.tar.*{message}"):
        convert({"a.tar": data})


def test_rejects_sets_a_key_aside_for_any_of_its_files(convert):
    bad = {
        "03.cls": b"cat",
        "04.txt": b"\xff",
        "11.json": b"{,}",
        "12.cls": b"9" * 20,
        "19.json": b'1} {"a":2',
    }
    good = {"cls": b"1", "json": b'{"a": 1}', "txt": b"x"}
    files = {f"{key:02}.{suffix}": data for key in range(20) for suffix, data in good.items()} | bad
    dataset = convert({"a.tar": shard(files.items())}, rejects=5)
    assert column(dataset, "__key__") == [[b"%02d" % it] for it in range(20) if it not in (3, 4, 11, 12, 19)]
    rejects = list(map(json.loads, Path(dataset.uri, "rejects.jsonl").read_text().splitlines()))
    assert [(it["row"], it["text"]) for it in rejects] == [(int(it[:2]) + 1, it[:2]) for it in bad]
    assert all(it["problem"].startswith(name) for it, name in zip(rejects, bad, strict=True))
    with pytest.raises(DataError, match=r"row 20: 19\.json.*At most 4"):
        convert({"a.tar": shard(files.items())}, rejects=4)
