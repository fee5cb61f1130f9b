import gc
import io
import json
import tracemalloc

import pyarrow as pa
import pytest
from oracles import column, rows, write_files
from PIL import Image

import headwater
from headwater.engine.resolve.inputs import resolve
from headwater.errors import DataError, UsageError
from headwater.options.config import IngestConfig
from headwater.tools.inspection.verify import find_faults

WHOLE = {"split": {"all": 1}, "shuffle": False}


def picture(kind="JPEG", size=(30, 20), **options):
    stream = io.BytesIO()
    Image.effect_noise(size, 60).convert("RGB").save(stream, kind, **options)
    return stream.getvalue()


JPEG = picture()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF"])
def test_bytes_are_kept_and_a_cut_off_file_is_named(convert, kind):
    data = picture(kind, (300, 20), progressive=True)
    assert rows(convert({"cat/a.jpg": data})) == [
        {
            "image": [data],
            "format": [kind.lower().encode()],
            "height": [20],
            "width": [300],
            "path": [b"cat/a.jpg"],
            "label": [0],
            "label_name": [b"cat"],
        }
    ]
    for size in (0, 10, len(data) // 2):
        with pytest.raises(DataError, match=r"cat/b\.jpg.*not a whole image"):
            convert({"cat/a.jpg": data, "cat/b.jpg": data[:size]})


def test_bad_images_can_be_set_aside(convert):
    dataset = convert({"a/1.jpg": JPEG, "a/2.jpg": JPEG[:-9], "b/3.jpg": JPEG}, rejects=1)
    assert column(dataset, "path") == [[b"a/1.jpg"], [b"b/3.jpg"]]
    assert dataset.manifest.rows_set_aside == 1


def test_splits_share_label_numbers(convert):
    files = dict.fromkeys(["train/cat/1.jpg", "train/dog/1.jpg", "test/dog/1.jpg"], JPEG)
    dataset = convert(files, input_split={"train": "train/*/*", "eval": "test/*/*"})
    assert column(dataset, "label", "eval") == [[1]]
    with pytest.raises(DataError, match="input_split"):
        convert(files)


def test_folders_that_are_no_classes(convert):
    files = {"train/1.jpg": JPEG, "test/1.jpg": JPEG}
    with pytest.raises(DataError, match="looks like a split"):
        convert(files)
    assert column(convert(files, labels=["train", "test"]), "label") == [[1], [0]]
    assert "label" not in rows(convert(files, pattern="train/*"))[0]
    with pytest.raises(DataError, match="outside them"):
        convert({"1.jpg": JPEG, "cat/1.jpg": JPEG})
    with pytest.raises(DataError, match="not in labels"):
        convert({"cat/1.jpg": JPEG}, labels=["dog"])


def test_a_later_span_keeps_the_numbers(tmp_path):
    def run(files):
        write_files(tmp_path / "in", dict.fromkeys(files, JPEG))
        return headwater.ingest(tmp_path / "in", tmp_path / "out", pattern="day-{SPAN}/*/*", **WHOLE)

    run(["day-1/cat/1.jpg", "day-1/dog/1.jpg"])
    later = run(["day-2/ant/1.jpg", "day-2/dog/1.jpg"])
    assert later.manifest.labels == ["cat", "dog", "ant"]
    assert column(later, "label") == [[2], [1]]
    assert run([]).uri == later.uri


@pytest.mark.parametrize(
    "table",
    [
        {"list.csv": "file,kind\npics/b.jpg,10\npics/a.jpg,2\n"},
        {"list.parquet": pa.table({"file": ["pics/b.jpg", "pics/a.jpg"], "kind": [10, 2]})},
    ],
)
def test_a_table_lists_the_images(tmp_path, table):
    def run(second):
        write_files(tmp_path / "in", {"pics/a.jpg": JPEG, "pics/b.jpg": second, "pics/c.jpg": b"", **table})
        return headwater.ingest(
            tmp_path / "in", tmp_path / "out", image_column="file", label_column="kind", **WHOLE
        )

    first, changed = run(JPEG), run(picture(size=(5, 5)))
    assert column(first, "label") == [[1], [0]]
    assert column(changed, "width") == [[5], [30]]


@pytest.mark.parametrize(
    ("paths", "message"), [("../a.jpg", "outside"), ("b.jpg", "no file"), ("a.jpg\n./a.jpg", "twice")]
)
def test_faults_in_a_table(convert, paths, message):
    files = {"list.csv": f"file\n{paths}\n", "a.jpg": JPEG}
    with pytest.raises(DataError, match=rf"list\.csv, row \d.*{message}"):
        convert(files, image_column="file")
    with pytest.raises(UsageError, match="no column 'files'"):
        convert(files, image_column="files")


def test_images_in_a_bucket(minio_server, tmp_path):
    minio_server.put("pictures/cat/1.jpg", JPEG)
    minio_server.put("pictures/list.csv", b"file\ncat/1.jpg\n")
    for options in ({"format": "images"}, {"image_column": "file"}):
        assert column(headwater.ingest(f"{minio_server.uri}/pictures", tmp_path, **options), "image") == [
            [JPEG]
        ]


VISITS = {"file": ["a.jpg", "b.jpg", "c.jpg"], "patient": [7, 8, 7], "price": [9.5, None, 20.25]}
PICTURES = dict.fromkeys(VISITS["file"], JPEG)


@pytest.mark.parametrize(
    "table",
    [
        {"list.csv": "file,patient,price\na.jpg,7,9.5\nb.jpg,8,\nc.jpg,7,20.25\n"},
        {"list.csv": "file;patient;price\na.jpg;7;9,5\nb.jpg;8;\nc.jpg;7;20,25\n"},
        {"list.jsonl": "\n".join(map(json.dumps, pa.table(VISITS).to_pylist()))},
        {"list.parquet": pa.table(VISITS)},
    ],
)
def test_a_table_keeps_its_other_columns(convert, table):
    found = convert(PICTURES | table, image_column="file", label_column="patient").to_arrow().to_pydict()
    assert (found["patient"], found["price"], found["label"]) == ([7, 8, 7], [9.5, None, 20.25], [0, 1, 0])
    with pytest.raises(DataError, match="row 1: 9[.,]5 in 'price' looks like a measure"):
        convert(PICTURES | table, image_column="file", label_column="price")


def test_cells_stay_with_their_images(convert, small_units, monkeypatch):
    monkeypatch.setattr("headwater.engine.resolve.media_tables._BLOCK_ROWS", 16)
    files = {f"{n}.jpg": JPEG[:-9] if n % 11 == 5 else JPEG for n in range(120)}
    table = "file,n,patient\n" + "".join(f"{n}.jpg,{n},p{n % 20}\n" for n in range(120))
    dataset = convert(files | {"list.csv": table}, image_column="file", split_by="patient", rejects=11)
    train, test = (rows(dataset, split) for split in ("train", "eval"))
    assert len(train + test) == 109
    assert all(it["path"] == [b"%d.jpg" % it["n"][0]] for it in train + test)
    assert test and not {it["patient"][0] for it in train} & {it["patient"][0] for it in test}


def test_a_changed_cell_makes_a_new_dataset(tmp_path):
    for age in (30, 31):
        write_files(tmp_path / "in", {"a.jpg": JPEG, "list.csv": f"file,age\na.jpg,{age}\n"})
        dataset = headwater.ingest(tmp_path / "in", tmp_path / "out", image_column="file", **WHOLE)
        assert column(dataset, "age") == [[age]]
    assert find_faults(dataset, sources=True) == []


def test_a_column_with_the_name_of_a_feature(convert):
    files = {"a.jpg": JPEG, "list.csv": "image,width,label,secret\na.jpg,4,cat,x\n"}
    (row,) = rows(convert(files, image_column="image", drop="secret"))
    assert (row["image"], row["width"], row["table_width"], row["label"]) == ([JPEG], [30], [4], [b"cat"])
    assert "secret" not in row
    (row,) = rows(convert(files, image_column="image", label_column="label"))
    assert (row["label"], row["label_name"], "table_label" in row) == ([0], [b"cat"], False)


def test_a_metadata_file_is_such_a_table(convert):
    files = {"deep/er/a.jpg": JPEG, "metadata.csv": "file_name,text\ndeep/er/a.jpg,a cat\n"}
    assert column(convert(files), "text") == [[b"a cat"]]
    assert column(convert(files, label_column="text"), "label") == [[0]]
    with pytest.raises(DataError, match=r"No metadata file lists .*b\.jpg"):
        convert(files | {"b.jpg": JPEG})
    files = {f"{it}/a.jpg": JPEG for it in ("train", "test")}
    files |= {
        f"{it}/metadata.jsonl": json.dumps({"file_name": "a.jpg", "box": [1, len(it)]})
        for it in ("train", "test")
    }
    assert column(convert(files, input_split={"train": "train/*", "eval": "test/*"}), "box", "eval") == [
        [1, 4]
    ]


def test_a_png_with_any_byte_changed_or_missing_is_set_aside(convert):
    data = picture("PNG", (3, 2))
    files = {f"cut-{at}.png": data[:at] for at in range(len(data))}
    files |= {f"changed-{at}.png": data[:at] + bytes([it ^ 4]) + data[at + 1 :] for at, it in enumerate(data)}
    dataset = convert(files | {"whole.png": data, "padded.png": data + bytes(9)}, rejects=len(files))
    assert column(dataset, "path") == [[b"padded.png"], [b"whole.png"]]


def test_the_cells_of_a_table_of_images_are_not_held_in_memory(tmp_path):
    names = [f"{it}.jpg" for it in range(200)]
    write_files(tmp_path, dict.fromkeys(names, JPEG))
    (tmp_path / "list.csv").write_text("".join(["file,note\n", *(f"{it},{'x' * 50_000}\n" for it in names)]))
    config = IngestConfig(input=str(tmp_path / "list.csv"), image_column="file")
    resolve(config)  # Which imports all that it needs.
    tracemalloc.start()
    try:
        job = resolve(config)
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert len(job.inputs) == 200 and held < 1_000_000


def test_a_row_that_is_set_aside_does_not_take_its_image_along(convert):
    files = {"list.csv": "file,kg\na.jpg,1\nb.jpg,lots\n", "a.jpg": JPEG, "b.jpg": JPEG}
    dataset = convert(files, image_column="file", types={"kg": "int"}, rejects=1)
    with open(f"{dataset.uri}/rejects.jsonl") as rejects:
        cells = json.loads(json.load(rejects)["text"])
    assert (cells["image"], cells["kg"]) == (f"<{len(JPEG):,} bytes>", "lots")


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        (["10", "NA", "2"], [[1], [], [0]]),
        ([10.0, float("nan"), 2.0], [[1], [], [0]]),
        (["EU", "NA", "SA"], [[0], [1], [2]]),
    ],
)
def test_a_missing_number_is_no_class(convert, classes, labels):
    images = dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"], JPEG)
    files = {"list.parquet": pa.table({"file": list(images), "kind": classes}), **images}
    assert column(convert(files, image_column="file", label_column="kind"), "label") == labels


def test_a_day_that_writes_its_classes_as_floats_gets_no_new_numbers(tmp_path):
    days = {"1/list.csv": "file,kind\na.jpg,3\n", "2/list.csv": "file,kind\na.jpg,3.0\n"}
    write_files(tmp_path / "in", {**days, "1/a.jpg": JPEG, "2/a.jpg": JPEG})
    options = {"pattern": "{SPAN}/list.csv", "image_column": "file", "label_column": "kind"}
    with pytest.raises(DataError, match=r"'3' and '3\.0' differ only"):
        headwater.backfill(tmp_path / "in", tmp_path / "out", **options)


def test_a_list_is_no_class(convert):
    files = {"list.jsonl": '{"file": "a.jpg", "tags": ["x", "y"]}', "a.jpg": JPEG}
    with pytest.raises(UsageError, match="'tags' holds several values"):
        convert(files, image_column="file", label_column="tags")
