import gzip
import io
import json
import os
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from oracles import parse, unframe

import headwater


class Disk:
    """A folder with the methods of a test server's bucket."""

    proxy = None

    def __init__(self, folder):
        self.folder, self.uri = folder, str(folder)

    def put(self, key, data):
        """An overwritten file keeps its inode and its modification time."""
        path = self.folder / key
        path.parent.mkdir(parents=True, exist_ok=True)
        before = path.stat() if path.exists() else None
        path.write_bytes(data)
        if before:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def get(self, key):
        return (self.folder / key).read_bytes()

    def keys(self, prefix):
        paths = (self.folder / prefix).rglob("*")
        return [str(path.relative_to(self.folder)) for path in paths if path.is_file()]


class Place:
    """One test's input folder and output root, which it fills and inspects without Headwater."""

    def __init__(self, kind, bucket):
        self.kind, self.bucket, self.proxy = kind, bucket, bucket.proxy
        self.prefix = uuid.uuid4().hex
        self.input, self.output = (f"{bucket.uri}/{self.prefix}/{name}" for name in ("in", "out"))

    def put(self, files, **more):
        def put_one(name, content):
            if isinstance(content, pa.Table):
                pq.write_table(content, buffer := io.BytesIO(), row_group_size=500)
                content = buffer.getvalue()
            data = content.encode() if isinstance(content, str) else content
            self.bucket.put(f"{self.prefix}/in/{name}", data, **more)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(put_one, files, files.values()))

    def ingest(self, **options):
        return headwater.ingest(self.input, self.output, **options)

    def start_command(self, *flags):
        command = [sys.executable, "-m", "headwater", "ingest", self.input, self.output, *flags]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def get(self, uri):
        return self.bucket.get(uri.removeprefix(f"{self.bucket.uri}/"))

    def written(self):
        return {f"{self.bucket.uri}/{key}" for key in self.bucket.keys(f"{self.prefix}/out/")}

    def shards(self, dataset):
        return {split: [self.get(uri) for uri in dataset.files(split)] for split in dataset.rows}

    def values(self, dataset, column="n"):
        """A column's sorted values, found as TFX finds them: by reading all of `Split-*/*`."""
        shards = [self.get(uri) for uri in self.written() if uri.startswith(f"{dataset.uri}/Split-")]
        records = (record for shard in shards for record in unframe(gzip.decompress(shard)))
        return sorted(parse(record)[column][0] for record in records)

    def manifest(self, dataset):
        return json.loads(self.get(f"{dataset.uri}/manifest.json"))


@pytest.fixture
def local(tmp_path):
    return Place("local", Disk(tmp_path))


@pytest.fixture
def place(request, local):
    if request.param == "local":
        yield local
        return
    bucket = request.getfixturevalue(f"{request.param}_server")
    bucket.proxy.reset()
    yield Place(request.param, bucket)
    bucket.proxy.reset()
