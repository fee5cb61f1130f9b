import pickle

import numpy as np
import pyarrow as pa

import headwater
from headwater.loader.decode.pool import Pool

SIZE = 1 << 20


def test_a_buffer_is_used_again_only_when_nothing_views_it():
    pool = Pool()
    first = pool.take(SIZE)
    address, views = (
        first.ctypes.data,
        [first[8:].view(np.int64)[::2], pa.py_buffer(first[:9]), first.data[3:]],
    )
    del first
    while views:
        assert pool.take(SIZE).ctypes.data != address
        views.pop()
    assert pool.take(SIZE).ctypes.data == address
    assert pickle.loads(pickle.dumps(pool)).take(SIZE).ctypes.data != address


def test_batches_that_are_kept_outlast_later_epochs(tmp_path):
    vectors = np.random.default_rng(0).random((6000, 512), np.float32)
    dataset = headwater.ingest({"n": np.arange(6000), "v": vectors}, tmp_path, split={"train": 1})
    loader = dataset.batches("train", 100)
    kept = [batch for _ in range(3) for number, batch in enumerate(loader) if number % 25 == 0]
    assert len(kept) == 9
    assert all(np.array_equal(it["v"], vectors[it["n"]]) for it in kept)
