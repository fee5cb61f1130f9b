"""MinIO, for S3."""

import os
import tempfile
from contextlib import contextmanager

from .process import HOST, answers, client_environment, free_port, program, running
from .proxy import proxy_to

ACCESS_KEY, SECRET_KEY, REGION = "testkey", "testsecret", "us-east-1"


class S3Bucket:
    """Goes straight to the server, so the proxy sees only the requests of the code under test."""

    name = "headwater-test"
    uri = f"s3://{name}"

    def __init__(self, url, proxy):
        import boto3

        self.url, self.proxy = url, proxy
        self.client = boto3.Session().client("s3", endpoint_url=url)
        self.client.create_bucket(Bucket=self.name)

    def put(self, key, data, encoding=None):
        more = {"ContentEncoding": encoding} if encoding else {}
        self.client.put_object(Bucket=self.name, Key=key, Body=data, **more)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def keys(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def open_uploads(self):
        return [it["Key"] for it in self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", [])]


@contextmanager
def minio_bucket(parent_folder=None, address=HOST):
    """An empty bucket on a new server. Clients reach it through `bucket.proxy`, at `address`."""
    port = free_port()
    url = f"http://{HOST}:{port}"
    settings = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    with tempfile.TemporaryDirectory(prefix="minio-", dir=parent_folder) as folder:
        options = ["--quiet", "--address", f"{HOST}:{port}", "--certs-dir", f"{folder}/certs"]
        command = [program("minio", "minio"), "server", *options, f"{folder}/data"]
        with (
            running(command, lambda: answers(f"{url}/minio/health/cluster"), settings),
            proxy_to(port, address) as proxy,
            client_environment(
                AWS_ENDPOINT_URL=proxy.url,
                AWS_ACCESS_KEY_ID=ACCESS_KEY,
                AWS_SECRET_ACCESS_KEY=SECRET_KEY,
                AWS_DEFAULT_REGION=REGION,
                AWS_CONFIG_FILE=os.devnull,
                AWS_SHARED_CREDENTIALS_FILE=os.devnull,
                AWS_EC2_METADATA_DISABLED="true",
            ),
        ):
            yield S3Bucket(url, proxy)
