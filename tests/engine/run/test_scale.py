"""The paths that only a large job takes on Beam, with limits so low that a small one takes them."""

import io
import pickletools
from collections import Counter, defaultdict
from itertools import pairwise

import fastavro
import numpy as np
import pandas as pd
import pytest
from oracles import write_files
from PIL import Image

import headwater
from headwater import storage
from headwater.engine.resolve.inputs import resolve
from headwater.engine.run.beam import chain, encoding, messages, packing
from headwater.engine.run.beam.scratch import Scratch
from headwater.engine.run.progress import Progress
from headwater.options.config import IngestConfig

pytestmark = pytest.mark.tfx

IN_MEMORY = ["--runner=DirectRunner"]
ROWS = 6000


def files_of(dataset):
    paths = [it for it in storage.listing(dataset.uri) if it != "manifest.json"]
    manifest = dataset.manifest.model_dump(exclude={"created", "started", "config"})
    return manifest, {it: storage.read_whole(f"{dataset.uri}/{it}") for it in paths}


def assert_same_on_beam(source, output, **options):
    threads = headwater.ingest(source, f"{output}/threads", **options)
    assert files_of(headwater.ingest(source, f"{output}/beam", beam_args=IN_MEMORY, **options)) == files_of(
        threads
    )
    return threads


@pytest.fixture
def large(monkeypatch):
    """Some 60 stretches in several sections and shuffle groups, under a tree of full height."""
    for name, value in {"MIN_WEIGHT": 1, "MAX_WEIGHT": 6000, "GROUP_WEIGHT": 100_000}.items():
        monkeypatch.setattr(f"headwater.engine.plan.{name}", value)
    monkeypatch.setattr("headwater.engine.plan._FILE_WEIGHT", 16)
    monkeypatch.setattr("headwater.engine.plan._INPUT_PER_READ", 1000)
    for module in ("merge.summaries", "run.beam.merging"):
        monkeypatch.setattr(f"headwater.engine.{module}.BRANCHES", 3)


@pytest.fixture
def source(tmp_path):
    def row(n):
        n -= 3000 * (n % 11 == 0 and n > 3000)  # Some rows come twice.
        return f"{n},k{n % 40},{n * 0.37:.2f},{'1.5' if n == 3333 else n % 7}\n"

    edges = [0, 10, 2500, 2600, 2610, 4000, ROWS]
    parts = {f"{a:04}.csv": "n,k,x,late\n" + "".join(map(row, range(a, b))) for a, b in pairwise(edges)}
    write_files(tmp_path / "in", parts)
    return tmp_path / "in"


@pytest.mark.parametrize(
    "options",
    [
        {"shard_size": 5000},
        {"shards": 1, "payload": "parquet"},
        {"shuffle": False, "shards": 7},
        {"context_columns": "k", "shards": 30},
        {"distinct": True, "stratify": "k", "where": "n % 1000 > 200"},
        {"distinct_by": "k", "shuffle": False},
    ],
    ids=str,
)
def test_same_bytes_as_on_threads(source, tmp_path, large, options):
    assert_same_on_beam(source, tmp_path, **options)


@pytest.mark.parametrize("options", [{}, {"context_columns": "k"}], ids=str)
def test_large_buckets_are_dealt_again_and_fetched_in_parts(
    source, large, minio, monkeypatch, options, tmp_path
):
    monkeypatch.setattr("headwater.engine.plan.MAX_BUCKETS", 3)
    monkeypatch.setattr("headwater.engine.plan._INPUT_PER_READ", 20_000)
    monkeypatch.setattr("headwater.engine.shuffle.buckets.MAX_BUCKET_BYTES", 20_000)
    monkeypatch.setattr("headwater.engine.shuffle.buckets.MAX_WEIGHT", 8000)
    monkeypatch.setattr("headwater.engine.run.beam.block_table._FETCHED_BYTES", 7000)
    assert_same_on_beam(source, f"{minio}/{tmp_path.name}", shards=3, **options)


def test_no_task_hears_of_every_stretch(source, tmp_path, large, monkeypatch):
    sent, elements = [], messages.elements

    def noting(job, own):
        sent.extend(own := list(own))
        return elements(job, own)

    monkeypatch.setattr(messages, "elements", noting)
    headwater.ingest(source, tmp_path / "out", beam_args=IN_MEMORY, types={"late": "float"}, shards=4)
    heard = Counter((it.step, it.task) for it in sent)
    stretches = sum(step == "encode" for step, _ in heard)
    assert stretches > 30 and max(heard.values()) < stretches / 2


@pytest.mark.parametrize("quoted_lines", [3, 60])
def test_wrongly_guessed_starts_are_read_again(tmp_path, large, monkeypatch, quoted_lines):
    """Inside the quotes are lines that pass for rows."""
    text = "".join(f"{n},x\n" for n in range(quoted_lines))
    write_files(
        tmp_path / "in",
        "n,text\n" + "".join(f'{n},"rows\nto come:\n{text}0,x"\n' for n in range(9000 // quoted_lines)),
    )
    again, encode = [], encoding.encode_stretch
    monkeypatch.setattr(encoding, "encode_stretch", lambda *it: again.append(it[-1]) or encode(*it))
    dataset = assert_same_on_beam(tmp_path / "in", tmp_path, distinct=True)
    assert sum(dataset.rows.values()) == 9000 // quoted_lines and any(again)


def test_bad_rows_are_located_across_stretches_and_sections(source, tmp_path, large):
    for name in ("0010.csv", "4000.csv"):
        lines = (source / name).read_text().splitlines(keepends=True)
        (source / name).write_text("".join([*lines[:1800], "bad\n", *lines[1800:]]))
    assert assert_same_on_beam(source, tmp_path, rejects=2).manifest.rows_set_aside == 2
    for rejects, place in [(0, "0010.csv, line 1801"), (1, "4000.csv, line 1801")]:
        with pytest.raises(headwater.DataError, match=place):
            headwater.ingest(source, tmp_path / "out", beam_args=IN_MEMORY, rejects=rejects)


def test_a_fault_that_a_judge_finds_stops_the_job(source, tmp_path):
    with pytest.raises(headwater.DataError, match="'n' has over 1,000 different values"):
        headwater.ingest(source, tmp_path / "out", beam_args=IN_MEMORY, stratify="n")
    assert not headwater.datasets(tmp_path / "out")


def test_a_huge_dataset_lists_no_gzip_members(source, tmp_path, monkeypatch):
    monkeypatch.setattr("headwater.engine.write.shards._MOST_LISTED_BYTES", 1000)
    dataset = assert_same_on_beam(source, tmp_path)
    assert not any(it.members for it in dataset.manifest.shards) and headwater.verify(dataset) == []
    assert sum(len(it["n"]) for it in dataset.batches("train", 512)) == dataset.rows["train"]


def test_the_output_folder_holds_no_pickle_and_shows_the_progress(source, tmp_path, monkeypatch):
    shown, left, remove, watching = defaultdict(int), [], Scratch.remove, chain.watching

    class Bar(Progress):
        def start(self, stage, total):
            self.stage = stage, total

        def advance(self, amount):
            shown[self.stage] += amount

    def looking(scratch):
        left.extend(storage.read_whole(it.uri) for it in storage.listing(scratch.uri).values())
        remove(scratch)

    monkeypatch.setattr(Scratch, "remove", looking)
    monkeypatch.setattr(chain, "watching", lambda scratch, _: watching(scratch, Bar()))
    secret = "--job_name=not-for-the-output"
    headwater.ingest(source, tmp_path / "out", beam_args=[*IN_MEMORY, secret], distinct=True)
    assert shown["Writing", 100] == 100 and len(left) > 4
    for data in left:
        assert b"not-for-the-output" not in data and b"headwater.engine" not in data
        with pytest.raises(ValueError):
            list(pickletools.genops(data))


@pytest.mark.parametrize("options", [{}, {"distinct": True, "stratify": "k"}], ids=["plain", "census"])
def test_the_shuffle_makes_at_most_one_request_for_each_megabyte(tmp_path, minio, minio_server, options):
    megabytes = 220
    with open(tmp_path / "in.csv", "w") as file:
        file.write("k,text\n")
        file.writelines(f"{n % 5},{f'x{n:09}' * 100}\n" for n in range(megabytes * 1000))
    minio_server.proxy.reset()
    output = f"{minio}/{tmp_path.name}"
    dataset = headwater.ingest(tmp_path / "in.csv", output, beam_args=IN_MEMORY, shards=8, **options)
    requests = [it for it in minio_server.proxy.requests if "/.work/" in it.path]
    assert sum(dataset.rows.values()) == megabytes * 1000
    assert megabytes / 10 < len(requests) <= megabytes


def test_workers_hash_a_large_input_and_the_launcher_remembers_it(source, tmp_path, monkeypatch):
    expected = headwater.ingest(source, tmp_path / "threads").id
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in ("SETTLING_SECONDS", "LEAST_BYTES"):
        monkeypatch.setattr(f"headwater.storage.remembered.{name}", 0)
    monkeypatch.setattr("headwater.engine.resolve.hashing_job._LEAST_BYTES", 1000)
    monkeypatch.setattr("headwater.storage.local._hash", lambda *_: pytest.fail("The launcher hashed."))
    processes = [*IN_MEMORY, "--direct_running_mode=multi_processing"]
    config = IngestConfig.parse({"input": source, "output": tmp_path / "out", "beam_args": processes})
    assert resolve(config).id == expected and not storage.listing(str(tmp_path / "out"))
    monkeypatch.setattr("headwater.engine.resolve.hashing_job._run", lambda *_: pytest.fail("A second job."))
    assert resolve(config).id == expected


def test_a_dry_run_starts_no_job(tmp_path, monkeypatch):
    (source := tmp_path / "a.csv").write_text("a\n" + "1\n" * 1_000_000)
    monkeypatch.setattr("headwater.engine.resolve.fingerprints.hashed_by_workers", pytest.fail)
    (found,) = headwater.dry_run(source, tmp_path / "out", beam_args=IN_MEMORY)
    assert found["bytes"] == source.stat().st_size


def test_python_data_stays_out_of_the_messages(tmp_path, monkeypatch):
    starts, plan_job = [], chain.plan_job
    monkeypatch.setattr(chain, "plan_job", lambda *it: starts.append(start := plan_job(*it)) or start)
    assert_same_on_beam({"x": np.random.default_rng(0).random(300_000)}, tmp_path)
    assert [len(it.element[1]) < 20_000 for it in starts] == [True]


def test_the_cells_of_a_table_of_images_stay_out_of_the_messages(tmp_path, monkeypatch):
    starts, plan_job, random = [], chain.plan_job, np.random.default_rng(0)
    monkeypatch.setattr(chain, "plan_job", lambda *it: starts.append(start := plan_job(*it)) or start)
    monkeypatch.setattr("headwater.engine.resolve.media_tables._BLOCK_ROWS", 16)
    Image.new("RGB", (2, 2)).save(image := io.BytesIO(), "PNG")
    table = "file,caption\n" + "".join(f"{n}.png,x{random.bytes(5000).hex()}\n" for n in range(60))
    write_files(tmp_path / "in", {f"{n}.png": image.getvalue() for n in range(60)} | {"list.csv": table})
    assert sum(assert_same_on_beam(tmp_path / "in", tmp_path, image_column="file").rows.values()) == 60
    assert [len(it.element[1]) < 20_000 for it in starts] == [True]


def test_a_list_of_files_is_unpacked_only_where_it_is_needed(tmp_path, monkeypatch):
    unpacked, as_objects = Counter(), packing._as_objects

    def counting(columns):
        unpacked.update(map(type, items := as_objects(columns)))
        return items

    monkeypatch.setattr(packing, "_as_objects", counting)
    write_files(tmp_path / "in", {f"{n}.csv": f"n\n{n}\n" for n in range(1200)})
    assert sum(assert_same_on_beam(tmp_path / "in", tmp_path).rows.values()) == 1200
    assert 1200 <= unpacked[storage.Entry] < 5 * 1200  # To cut, to encode, to follow, and for the manifest.


@pytest.mark.parametrize("options", [{}, {"shards": 2, "distinct": True}, {"shuffle": False}], ids=str)
def test_an_input_without_rows(tmp_path, options):
    write_files(tmp_path / "in", "a,b\n")
    assert not any(assert_same_on_beam(tmp_path / "in", tmp_path, allow_empty=True, **options).rows.values())


def test_a_worker_that_cannot_see_the_output_says_so(source, tmp_path, monkeypatch):
    monkeypatch.setattr(Scratch, "open", lambda _: None)
    with pytest.raises(headwater.HeadwaterError, match="a store that all workers share"):
        headwater.ingest(source, tmp_path / "out", beam_args=IN_MEMORY)


@pytest.mark.parametrize("suffix", ["jsonl", "avro", "parquet", "csv.gz"])
def test_other_formats_in_files_of_unequal_sizes(tmp_path, large, suffix):
    """A file that cannot be cut takes the numbers of many stretches."""
    (folder := tmp_path / "in").mkdir()
    for number, count in enumerate([5, 3000, 40, 900]):
        frame = pd.DataFrame(
            {"n": np.arange(count) + 10_000 * number, "s": [f"s{n % 50}" for n in range(count)]}
        )
        path = folder / f"{number}.{suffix}"
        if suffix == "avro":
            fields = [{"name": "n", "type": "long"}, {"name": "s", "type": "string"}]
            with path.open("wb") as file:
                schema = {"type": "record", "name": "row", "fields": fields}
                fastavro.writer(file, schema, frame.to_dict("records"), sync_interval=300)
        elif suffix == "parquet":
            frame.to_parquet(path, row_group_size=100)
        elif suffix == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            frame.to_csv(path, index=False)
    assert sum(assert_same_on_beam(folder, tmp_path, shards=5, distinct=True).rows.values()) == 3945
