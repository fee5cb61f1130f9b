"""fake-gcs-server, for GCS. It checks no credentials, and ignores most preconditions."""

import json
from contextlib import contextmanager
from urllib.parse import quote, urlencode
from urllib.request import Request

from .process import HOST, answers, client_environment, free_port, open_url, program, running
from .proxy import proxy_to


class GcsBucket:
    """Goes straight to the server, so the proxy sees only the requests of the code under test."""

    name = "headwater-test"
    uri = f"gs://{name}"
    _objects = f"storage/v1/b/{name}/o"

    def __init__(self, url, proxy):
        self.url, self.proxy = url, proxy
        self._call("storage/v1/b", json.dumps({"name": self.name}).encode())

    def _call(self, path, body=None, **query):
        headers = {"Content-Type": "application/octet-stream", "Accept-Encoding": "gzip"}
        with open_url(Request(f"{self.url}/{path}?{urlencode(query)}", body, headers)) as response:
            return response.read()

    def put(self, key, data, encoding=None):
        more = {"contentEncoding": encoding} if encoding else {}
        self._call(f"upload/{self._objects}", data, uploadType="media", name=key, **more)

    def get(self, key):
        return self._call(f"download/{self._objects}/{quote(key, safe='')}", alt="media")

    def keys(self, prefix):
        listed = json.loads(self._call(self._objects, prefix=prefix, maxResults=100_000))
        return [item["name"] for item in listed.get("items", [])]


@contextmanager
def gcs_bucket():
    """An empty bucket on a new server. Clients reach it through `bucket.proxy`."""
    port = free_port()
    url = f"http://{HOST}:{port}"
    with proxy_to(port) as proxy:
        command = [
            program("gcs", "fake-gcs-server"),
            *("-scheme", "http", "-host", HOST, "-port", str(port), "-backend", "memory"),
            *("-public-host", proxy.url.removeprefix("http://"), "-external-url", proxy.url),
            *("-log-level", "error"),
        ]
        with (
            running(command, lambda: answers(f"{url}/storage/v1/b")),
            client_environment(STORAGE_EMULATOR_HOST=proxy.url, NO_GCE_CHECK="true"),
        ):
            yield GcsBucket(url, proxy)
