"""Every runner must write the bytes that the threads write."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.metrics import MetricsFilter
from distributed import Client, LocalCluster
from oracles import column, rows, write_files

import headwater
from headwater import storage
from headwater.beam import Ingest, WriteDataset
from headwater.engine.run.beam import encoding, merging
from headwater.engine.run.beam.messages import Step

IN_MEMORY = ["--runner=DirectRunner"]
TWO_PROCESSES = [*IN_MEMORY, "--direct_running_mode=multi_processing", "--direct_num_workers=2"]
OPTIONS = {"shards": 3}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """One file of many units, with quoted line breaks and a type that widens where no sample looks."""
    lines = (f'{n},"a,b\nc,{n % 97},d",{1.5 if n == 111_111 else n % 7}\n' for n in range(150_000))
    write_files(folder := tmp_path_factory.mktemp("source"), "n,text,late\n" + "".join(lines))
    return folder


def contents(dataset):
    paths = [shard.path for shard in dataset.manifest.shards] + ["statistics/Split-train/FeatureStats.pb"]
    listed = {
        it.uri.removeprefix(f"{dataset.uri}/")
        for it in storage.store_for(dataset.uri).list(f"{dataset.uri}/")
    }
    return dataset.id, listed, [storage.read_whole(f"{dataset.uri}/{path}") for path in paths]


@pytest.fixture(scope="module")
def expected(source, tmp_path_factory):
    return contents(headwater.ingest(source, tmp_path_factory.mktemp("threads"), **OPTIONS))


@pytest.fixture(params=["disk", "minio"])
def output(request, tmp_path, minio):
    return str(tmp_path / "out") if request.param == "disk" else f"{minio}/{uuid.uuid4().hex}"


@pytest.fixture(scope="module")
def dask(minio):
    addresses = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **addresses) as cluster:
        yield (
            [
                "--runner=DaskRunner",
                f"--dask_client_address={cluster.scheduler_address}",
                "--dask_npartitions=4",
            ],
            cluster,
        )


@pytest.mark.parametrize("arguments", [IN_MEMORY, TWO_PROCESSES], ids=["in memory", "two processes"])
def test_direct_runner(source, output, expected, arguments):
    assert contents(headwater.ingest(source, output, beam_args=arguments, **OPTIONS)) == expected


def test_dask_also_when_a_worker_is_killed(source, output, expected, dask):
    arguments, cluster = dask
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        victim, _ = client.run(os.getpid).values()
    killed, finished = threading.Event(), threading.Event()

    def kill_midway():
        while not finished.is_set():
            if sum("/.work/" in it.uri for it in storage.store_for(output).list(f"{output}/")) > 6:
                os.kill(victim, signal.SIGKILL)
                return killed.set()
            time.sleep(0.02)

    threading.Thread(target=kill_midway, daemon=True).start()
    try:
        assert contents(headwater.ingest(source, output, beam_args=arguments, **OPTIONS)) == expected
    finally:
        finished.set()
    assert killed.is_set()


def twice(run, step, key, packed, more):
    for _ in range(2 if key.startswith(f"{step.name}/") else 1):
        yield from run(step, key, packed, **more)


def test_duplicated_bundles_change_nothing(source, tmp_path, expected, monkeypatch):
    run = Step.run
    monkeypatch.setattr(
        Step, "run", lambda self, key, packed, **more: twice(run, self, key, list(packed), more)
    )
    assert contents(headwater.ingest(source, tmp_path, beam_args=IN_MEMORY, **OPTIONS)) == expected


def test_one_file_is_shared_and_prism_is_never_fetched(source, tmp_path, monkeypatch):
    from apache_beam.runners.portability import prism_runner

    monkeypatch.setattr(prism_runner.PrismRunner, "__init__", lambda *_: pytest.fail("Prism was tried"))
    stretches, encode = [], encoding.encode_stretch
    monkeypatch.setattr(encoding, "encode_stretch", lambda *it: stretches.append(1) or encode(*it))
    headwater.ingest(source, tmp_path, beam_args=IN_MEMORY, types={"late": "float"})
    assert len(stretches) >= 4


def test_the_command_reports_a_bad_row_and_publishes_nothing(tmp_path):
    write_files(tmp_path, {"good.csv": "a,b\n1,2\n", "bad.csv": "a,b\n1,2\n3\n"})

    def run(name):
        command = [
            sys.executable,
            "-m",
            "headwater",
            "ingest",
            tmp_path / name,
            tmp_path / "out",
            "--json",
            "--",
            *IN_MEMORY,
        ]
        return subprocess.run(command, capture_output=True, text=True)

    failed = run("bad.csv")
    assert failed.returncode == 1 and "bad.csv, line 3" in failed.stderr and "Traceback" not in failed.stderr
    assert [it.name for it in tmp_path.glob("out/*")] == [".lineage"]
    assert "runner" not in Path(
        json.loads(run("good.csv").stdout)["uri"], "manifest.json"
    ).read_text().replace(str(tmp_path), "")


def test_other_processes_run_a_notebooks_reader_and_no_other_copy_of_headwater(
    convert, tmp_path, monkeypatch
):
    write_files(tmp_path / "clone/headwater", {"__init__.py": "raise SystemExit('The wrong copy')"})
    monkeypatch.chdir(tmp_path / "clone")
    monkeypatch.setattr(sys, "path", [it for it in sys.path if it])

    class Words(headwater.Reader):
        def read(self, file):
            yield pa.table({"word": file.read().split()})

    assert column(convert("a b", format=Words, beam_args=TWO_PROCESSES), "word") == [[b"a"], [b"b"]]


@pytest.mark.parametrize(
    "options", [{"context_columns": "k", "shuffle": True}, {"rejects": 1, "types": {"v": "int"}}]
)
def test_python_data_grouping_and_rejects(tmp_path, options):
    data = {"k": ["a", "b", "a"], "v": ["1", "x", "3"]}
    threads, on_beam = (
        headwater.ingest(data, tmp_path / str(len(it)), beam_args=it, **options) for it in ([], IN_MEMORY)
    )
    assert contents(on_beam) == contents(threads)


def test_ingest_in_a_pipeline_of_ones_own_counts_rows_and_bytes(source, tmp_path, expected):
    pipeline = beam.Pipeline("FnApiRunner")
    _ = pipeline | Ingest(source, tmp_path, **OPTIONS)
    counters = pipeline.run().metrics().query(MetricsFilter().with_namespace("headwater"))["counters"]
    (folder,) = tmp_path.glob("span-*")
    assert len(list(tmp_path.glob(".lineage/events/*-complete.json"))) >= 1
    assert contents(headwater.open(folder)) == expected
    counts = {it.key.metric.name: it.result for it in counters}
    assert (counts["rows_written"], counts["bytes_written"]) == (150_000, sum(map(len, expected[2][:-1])))


def test_a_collection_becomes_a_dataset_whatever_its_order(tmp_path):
    elements = [{"n": 1}, {"n": 2, "s": "x"}, pa.table({"n": [3.5]})]
    for order in (elements, elements[::-1]):
        with beam.Pipeline("FnApiRunner") as pipeline:
            _ = pipeline | beam.Create(order) | WriteDataset(tmp_path)
    (folder,) = tmp_path.glob("span-*")
    assert len(list(tmp_path.glob(".lineage/events/*-complete.json"))) >= 1
    found = sorted(rows(headwater.open(folder)), key=lambda row: row["n"])
    assert found == [{"n": [1.0], "s": None}, {"n": [2.0], "s": [b"x"]}, {"n": [3.5], "s": None}]


def test_a_collection_takes_a_table_whose_chunks_have_their_own_dictionaries(tmp_path):
    parts = [pa.table({"city": pa.array([it]).dictionary_encode()}) for it in ("Oslo", "Lima")]
    with beam.Pipeline("FnApiRunner") as pipeline:
        tables = pipeline | beam.Create([0]) | beam.Map(lambda _: pa.concat_tables(parts))
        _ = tables | WriteDataset(tmp_path)
    assert sorted(headwater.open(tmp_path).to_arrow()["city"].to_pylist()) == [b"Lima", b"Oslo"]


def write_collection(root, value, **options):
    known = {it.uri for it in headwater.datasets(root)}
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | beam.Create([{"n": value}]) | WriteDataset(root, **options)
    return next((it for it in headwater.datasets(root) if it.uri not in known), None)


def test_collections_are_one_series_only_if_named(tmp_path):
    unnamed = [write_collection(tmp_path, 1.5, span=1), write_collection(tmp_path, 2, span=2)]
    first, edited = (write_collection(tmp_path, it, span=1, series="fares") for it in (2.5, 3.5))
    assert write_collection(tmp_path, 2.5, span=1, series="fares") is None  # The same rows again.
    assert [it["uri"] for it in headwater.gc(tmp_path, keep=1)["delete"]] == [edited.uri]
    later = write_collection(tmp_path, 4, span=2, series="fares")
    assert [it.manifest.features[0].kind for it in (unnamed[1], later)] == ["int64", "float"]
    assert {it["uri"] for it in headwater.gc(tmp_path, keep=1)["delete"]} == {first.uri, edited.uri}


@pytest.mark.parametrize("failing", ["a row", "a step of one's own", "a step after the commit"])
def test_a_failed_pipeline_leaves_only_what_it_published(tmp_path, output, failing):
    write_files(tmp_path / "in", "a,b\n1,2\n3\n")
    with pytest.raises(Exception, match="line 3|division"), beam.Pipeline("FnApiRunner") as pipeline:
        if failing == "a row":
            _ = pipeline | Ingest(tmp_path / "in", output)
        elif failing == "a step of one's own":
            table = beam.Map(lambda n: pa.table({"n": [1 / n]}))
            _ = pipeline | beam.Create([3, 2, 1, 0], reshuffle=False) | table | WriteDataset(output)
        else:
            _ = pipeline | beam.Create([{"n": 1}]) | WriteDataset(output) | beam.Map(lambda _: 1 / 0)
    published = headwater.datasets(output)
    assert [headwater.verify(it) for it in published] == [[]] * ("commit" in failing)
    left = {it.partition("/")[0] for it in storage.listing(output)} - {".lineage", ".runs", ".commits"}
    assert left == {it.uri.rpartition("/")[2] for it in published}


def test_workers_renew_the_lease_with_no_launcher_waiting(tmp_path, monkeypatch):
    write_files(tmp_path / "in", "n\n1\n")
    pipeline, root = beam.Pipeline("FnApiRunner"), tmp_path / "out"
    _ = pipeline | Ingest(tmp_path / "in", root)
    (lease,) = root.glob(".lease-*")
    lease.write_text(json.dumps({"format_version": 1, "renewed": time.time() - 7200}))
    monkeypatch.setattr("headwater.storage.leases.RENEWAL_SECONDS", 599)  # So that a new period begins.
    plans, after = [], merging.after
    monkeypatch.setattr(
        merging,
        "after",
        lambda *it, **more: (
            plans.append(headwater.gc(root, lease_expiry="1h", delete=True)) or after(*it, **more)
        ),
    )
    pipeline.run()
    assert plans and not any(it["delete"] for it in plans) and headwater.verify(root) == []
