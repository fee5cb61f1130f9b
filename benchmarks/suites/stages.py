"""The CPU time that each stage spends on a taxi row, beside the least that its bytes could cost."""

import cProfile
import hashlib
import pstats
import time
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
from isal import igzip, isal_zlib

import headwater
from benchmarks.datasets import scratch_folder, taxi
from benchmarks.harness import WARM_UP_ROWS
from benchmarks.report import markdown

ROWS, _SAMPLE_BYTES = 2_000_000, 8 << 20
# Each stage, and the words by which the profiler knows its functions.
STAGES = {
    "Read and fingerprint": ("pread", "xxh3", "'join'"),
    "Split CSV": ("kernels/csv.py",),
    "Parse numbers": ("kernels/numbers.py", "kernels/floats.py"),
    "Encode": ("kernels/packed_rows.py",),
    "SHA-256": ("kernels/sha256.py",),
    "Hold and shuffle": ("hold_by_key", "find_held", "kernels/random.py", "shuffle/buckets.py"),
    "Frame, with CRC32C": ("kernels/frames.py",),
    "gzip": ("isal", "deflate.py"),
    "Write": ("_DurableFile", "BufferedWriter", "fadvise", "fsync"),
}
_REST = "Python, and the rest"


def _cost(function: Callable[[], object]) -> float:
    def once() -> float:
        start = time.thread_time()
        function()
        return time.thread_time() - start

    return min(once() for _ in range(5))


def _floors(frames: bytes, sizes: dict[str, float]) -> dict[str, tuple[float, str]]:
    """Seconds for a row, and what was timed. `sizes` are a row's bytes in each form."""
    source, target = np.frombuffer(frames, np.uint8), np.empty(len(frames), np.uint8)
    copy = _cost(lambda: np.copyto(target, source)) / len(frames)
    digest = _cost(lambda: hashlib.sha256(frames)) / len(frames)
    checksum = _cost(lambda: isal_zlib.crc32(frames)) / len(frames)
    deflate = _cost(lambda: isal_zlib.compress(frames, 1)) / len(frames)
    text, frame = sizes["text"], sizes["frame"]
    return {
        "Read and fingerprint": (2 * copy * text, "Copying the text twice"),
        "Split CSV": (copy * text, "Copying the text"),
        "Parse numbers": (copy * text, "Copying the text"),
        "Encode": (copy * frame, "Copying the record"),
        "SHA-256": (digest * (frame + 25), "OpenSSL on the padded records as one stream"),
        "Hold and shuffle": (2 * copy * text, "Copying the text twice"),
        "Frame, with CRC32C": ((copy + checksum) * frame, "Copying the frame, and ISA-L's CRC of it"),
        "gzip": (deflate * frame, "ISA-L at level 1"),
        "Write": (copy * sizes["shard"], "Copying the gzipped bytes"),
    }


def tables(repeat: int, max_rows: int) -> Iterator[str]:
    data, profile = taxi(min(ROWS, max_rows)), cProfile.Profile(time.thread_time)
    with scratch_folder() as scratch:
        headwater.ingest(taxi(WARM_UP_ROWS).path, scratch / "warm-up", statistics=False)
        dataset = profile.runcall(
            headwater.ingest, data.path, scratch / "output", statistics=False, workers=1
        )
        with igzip.open(dataset.files("eval")[0]) as shard:
            frames = shard.read(_SAMPLE_BYTES)
            frame = shard.seek(0, 2) / next(it.rows for it in dataset.manifest.shards if it.split == "eval")
    stored = sum(it.size for it in dataset.manifest.shards) / data.rows
    floors = _floors(frames, {"text": data.path.stat().st_size / data.rows, "frame": frame, "shard": stored})

    costs = Counter(dict.fromkeys([*STAGES, _REST], 0.0))
    for (file, _, function), (_, _, seconds, _, _) in pstats.Stats(profile).stats.items():
        named = (stage for stage, words in STAGES.items() if any(it in f"{file} {function}" for it in words))
        costs[next(named, _REST)] += seconds / data.rows
    floors["All"], costs["All"] = (sum(it for it, _ in floors.values()), ""), costs.total()
    lines = [
        [stage, f"{cost * 1e9:,.0f}", f"{floor * 1e9:,.0f}", method]
        for stage, cost in costs.items()
        for floor, method in [floors.get(stage, (0, ""))]
    ]
    yield markdown(
        "CPU nanoseconds for a taxi row, on one thread", ["Stage", "Cost", "Floor", "The floor is"], lines
    )
