"""What one more day, or one more file, costs with `incremental`, beside converting everything again."""

import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import headwater
from benchmarks.datasets import files_below, scratch_folder, taxi
from benchmarks.harness import WARM_UP_ROWS, ContenderError
from benchmarks.report import markdown
from benchmarks.timing import median_seconds
from headwater.storage.remembered import SETTLING_SECONDS
from tests.servers.minio import S3Bucket, minio_bucket
from tests.servers.process import client_environment


class Case(NamedTuple):
    name: str
    files: int
    rows: int  # In each.
    options: dict[str, Any]


CASES = [
    Case("A new day in a window of 30", 30, 500_000, {"pattern": "{SPAN}.csv", "window": 30}),
    Case("One file added to 100", 100, 150_000, {}),
]
_CONNECTIONS = 10  # As many as the client keeps.
_run_numbers = itertools.count()


def tables(repeat: int, max_rows: int) -> Iterator[str]:
    lines = []
    with (
        scratch_folder() as scratch,
        minio_bucket(str(scratch)) as bucket,
        client_environment(AWS_ENDPOINT_URL=bucket.url, XDG_CACHE_HOME=str(scratch / "cache")),
    ):
        headwater.ingest(taxi(WARM_UP_ROWS).path, f"{bucket.uri}/warm-up", incremental=True)

        def upload(file: Path, uri: str) -> None:
            bucket.client.upload_file(str(file), bucket.name, uri.removeprefix(f"{bucket.uri}/"))

        for case, (store, base, put) in itertools.product(
            CASES, [("Local", str(scratch), _copy), ("MinIO", bucket.uri, upload)]
        ):
            case = case._replace(rows=max(1, min(case.rows, max_rows // case.files)))
            cells = _measure(case, f"{base}/{next(_run_numbers)}", put, repeat, bucket)
            lines.append([case.name, store, *cells])
    header = [
        "Case",
        "Store",
        "Rows",
        "Full, s",
        "Incremental, s",
        "Speed-up",
        "In CPU time",
        "Root grows by",
        "Bare copies, s",
        "Full ÷ bare copies",
    ]
    yield markdown("Incremental datasets of taxi trips", header, lines)


def _copy(file: Path, path: str) -> None:
    """Every file has the same rows, which neither kind of run profits from."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    Path(path).write_bytes(file.read_bytes())


def _measure(
    case: Case, folder: str, put: Callable[[Path, str], None], repeat: int, bucket: S3Bucket
) -> list[str]:
    source, root, file = f"{folder}/input", f"{folder}/root", taxi(case.rows).path

    def timed(output: str, **options: Any) -> tuple[float, float, int]:
        start, cpu = time.perf_counter(), time.process_time()
        dataset = headwater.ingest(source, output, **case.options, **options)
        return time.perf_counter() - start, time.process_time() - cpu, sum(dataset.rows.values())

    for number in range(case.files):
        put(file, f"{source}/{number:03}.csv")
    time.sleep(SETTLING_SECONDS)  # Or their fingerprints would not be remembered.
    timed(root, incremental=True)
    size, steps = _size(root), []
    for number in range(case.files, case.files + repeat):
        put(file, f"{source}/{number:03}.csv")
        steps.append(timed(root, incremental=True))
    is_copied = root.startswith(bucket.uri)
    copies = median_seconds(partial(_copy_shards, headwater.open(root), bucket), repeat) if is_copied else 0
    full, full_cpu, rows = timed(f"{folder}/full")
    if rows != steps[-1][2]:
        raise ContenderError(f"The incremental dataset has {steps[-1][2]:,} rows, and not {rows:,}")
    step, step_cpu, _ = map(statistics.median, zip(*steps, strict=True))
    growth = f"{(_size(root) / size - 1) / repeat:.1%}" if size else ""
    ratios = [f"{full / step:.1f}", f"{full_cpu / step_cpu:.1f}"]
    floor = [f"{copies:.2f}", f"{full / copies:.1f}"] if copies else ["", ""]
    return [f"{rows:,}", f"{full:.2f}", f"{step:.2f}", *ratios, growth, *floor]


def _copy_shards(dataset: headwater.Dataset, bucket: S3Bucket) -> None:
    """What the server must do for any dataset that has its own files: the floor for an incremental run."""
    folder = f"copies-{next(_run_numbers)}"

    def copy(uri: str) -> None:
        key = uri.removeprefix(f"{bucket.uri}/")
        bucket.client.copy_object(
            CopySource=f"{bucket.name}/{key}", Bucket=bucket.name, Key=f"{folder}/{key}"
        )

    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        list(pool.map(copy, [uri for split in dataset.rows for uri in dataset.files(split)]))


def _size(root: str) -> int:
    """Of a local root, with each file counted once however many links it has."""
    files = files_below(Path(root)) if root.startswith("/") else []
    return sum({(it := file.stat()).st_ino: it.st_size for file in files}.values())
