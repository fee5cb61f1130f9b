"""Seeded inputs of unusual shapes, each in the format natural to it."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.random import RandomState
from numpy.typing import NDArray

from benchmarks.datasets import Data, cached_rows, taxi, write_chunks
from benchmarks.formats import dataset

ROWS_PER_TINY_FILE = 20
_VOCABULARY = 30_000
_LETTERS = np.array(list("eeeeeettttaaaaooooiiinnnssshhhrrrddllcumwfgypbvk"))


def _tokens(random: RandomState, rows: int, mean_length: int) -> pa.ListArray:
    """Lists of uneven length, whose values follow Zipf's law as words do."""
    offsets = np.concatenate([[0], np.cumsum(1 + random.gamma(3, mean_length / 3, rows).astype(int))])
    ranks = (_VOCABULARY ** random.random_sample(offsets[-1])).astype(np.int32) - 1
    return pa.ListArray.from_arrays(offsets.astype(np.int32), ranks)


def _words(random: RandomState) -> pa.Array:
    lengths = 1 + np.log2(np.arange(2, _VOCABULARY + 2)) * random.uniform(0.3, 0.7, _VOCABULARY)
    return pa.array(["".join(random.choice(_LETTERS, int(length))) for length in lengths])


def _texts(rows: int, mean_words: int) -> Iterator[str]:
    words, step = _words(random := RandomState(0)), 1_000_000 // mean_words
    for start in range(0, rows, step):
        tokens = _tokens(random, min(step, rows - start), mean_words)
        lists = pa.ListArray.from_arrays(tokens.offsets, words.take(tokens.values))
        yield from pc.binary_join(lists, " ").to_pylist()


def _mixed_table(rows: int, columns: int, missing: float = 0.0) -> pa.Table:
    """Of every ten columns six are measurements, three counts and one a category."""
    words = _words(random := RandomState(0))

    def column(index: int) -> pa.Array:
        mask: NDArray[np.bool_] = random.random_sample(rows) < missing
        if index % 10 < 6:
            return pa.array(random.normal(index % 50, 10, rows).round(3), mask=mask)
        counts = pa.array(random.geometric(0.02, rows), mask=mask)
        return counts if index % 10 < 9 else words.take(counts)

    return pa.table({f"feature_{index}": column(index) for index in range(columns)})


def wide_csv(rows: int, columns: int = 1000) -> Data:
    def write(rows: int, path: Path) -> None:
        pyarrow.csv.write_csv(_mixed_table(rows, columns), path)

    return cached_rows(f"wide-{columns}", rows, write, ".csv")


@dataset("wide-1000", ".parquet")
def wide_parquet(rows: int, path: Path) -> None:
    pq.write_table(_mixed_table(rows, 1000), path)


@dataset("sparse", ".csv")
def mostly_missing(rows: int, path: Path) -> None:
    table = _mixed_table(rows, 100, missing=0.95)
    pyarrow.csv.write_csv(table.add_column(0, "id", pa.array(np.arange(rows))), path)


@dataset("ratings", ".csv")
def ratings(rows: int, path: Path) -> None:
    random = RandomState(0)
    columns = {
        "user": random.randint(1_000_000, size=rows),
        "item": (50_000 ** random.random_sample(rows)).astype(int),
        "rating": random.randint(1, 11, rows) / 2,
    }
    pyarrow.csv.write_csv(pa.table(columns), path)


@dataset("sentences", ".txt")
def sentences(rows: int, path: Path) -> None:
    write_chunks(path, (f"{text}\n".encode() for text in _texts(rows, 20)))


@dataset("documents", ".jsonl")
def documents(rows: int, path: Path) -> None:
    records = ({"id": row, "text": text.replace(" e ", ".\n")} for row, text in enumerate(_texts(rows, 1500)))
    write_chunks(path, (f"{json.dumps(record)}\n".encode() for record in records))


@dataset("documents", ".csv")
def quoted_documents(rows: int, path: Path) -> None:
    texts = [
        it.replace(" e ", ".\n").replace(" t ", ", ").replace(" aa ", ' "a" ') for it in _texts(rows, 1500)
    ]
    pyarrow.csv.write_csv(pa.table({"id": np.arange(rows), "text": texts}), path)


@dataset("tokens", ".parquet")
def token_lists(rows: int, path: Path) -> None:
    pq.write_table(pa.table({"id": np.arange(rows), "tokens": _tokens(RandomState(0), rows, 256)}), path)


@dataset("reviews", ".csv")
def reviews(rows: int, path: Path) -> None:
    random = RandomState(1)
    authors = _words(random).take((_VOCABULARY ** random.random_sample(rows)).astype(int) - 1)
    columns = {"text": list(_texts(rows, 40)), "author": authors, "label": random.randint(5, size=rows)}
    pyarrow.csv.write_csv(pa.table(columns), path)


@dataset("word-lists", ".parquet")
def word_lists(rows: int, path: Path) -> None:
    words, tokens = _words(random := RandomState(0)), _tokens(random, rows, 40)
    lists = pa.ListArray.from_arrays(tokens.offsets, words.take(tokens.values))
    pq.write_table(pa.table({"tokens": lists, "label": random.randint(5, size=rows)}), path)


@dataset("measurements-300", ".parquet")
def measurements(rows: int, path: Path) -> None:
    random = RandomState(0)
    pq.write_table(pa.table({f"x{it}": random.normal(it, 10, rows).astype("f4") for it in range(300)}), path)


@dataset("embeddings", ".parquet")
def embeddings(rows: int, path: Path) -> None:
    values = RandomState(0).normal(0, 768**-0.5, rows * 768).astype(np.float32)
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(values), 768)
    pq.write_table(pa.table({"id": np.arange(rows), "embedding": vectors}), path)


@dataset("taxi-tiny-files", "")
def tiny_files(rows: int, path: Path) -> None:
    path.mkdir()
    with taxi(rows).path.open("rb") as lines:
        header = next(lines)
        for start in range(0, rows, ROWS_PER_TINY_FILE):
            write_chunks(path / f"{start:08}.csv", [header, *islice(lines, ROWS_PER_TINY_FILE)])


@dataset("taxi-same", ".csv")
def same_rows(rows: int, path: Path) -> None:
    header, line = taxi(1).path.read_bytes().splitlines(keepends=True)
    write_chunks(path, [header, line * rows])


@dataset("taxi-skewed", ".csv")
def skewed_key(rows: int, path: Path) -> None:
    """Taxi trips with the column `user`, which is 0 in 95% of the rows."""
    random = RandomState(0)
    users = random.randint(1_000_000, size=rows) * (random.random_sample(rows) >= 0.95)
    with taxi(rows).path.open("rb") as lines, path.open("wb") as file:
        file.write(b"user," + next(lines))
        file.writelines(b"%d,%b" % it for it in zip(users.tolist(), lines, strict=True))
