"""local-bigquery, an emulator built on DuckDB. It checks no credentials and bills no bytes."""

import json
import tempfile
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import Request

from .process import HOST, answers, client_environment, free_port, open_url, program, running
from .proxy import proxy_to


class BigQueryProject:
    """`execute` goes straight to the server. The proxy is in front of the REST API, not the Storage API."""

    name, project, dataset = "bigquery", "local", "tests"
    uri = f"bigquery://{project}"

    def __init__(self, url, grpc_port, proxy):
        self.url, self.grpc_port, self.proxy = url, grpc_port, proxy
        self.execute(f"CREATE SCHEMA {self.dataset}")

    def execute(self, sql):
        """The rows, with each value as text. A table's name needs its dataset, as in `tests.trips`."""
        body = json.dumps({"query": sql, "useLegacySql": False}).encode()
        url = f"{self.url}/bigquery/v2/projects/{self.project}/queries"
        try:
            with open_url(Request(url, body, {"Content-Type": "application/json"})) as response:
                answer = json.load(response)
        except HTTPError as error:
            raise RuntimeError(f"{error.read().decode()}\n{sql}") from None
        if answer.get("errors"):
            raise RuntimeError(f"{answer['errors']}\n{sql}")
        return [[cell["v"] for cell in row["f"]] for row in answer.get("rows", [])]


@contextmanager
def bigquery_server():
    """A project with one empty dataset, on a new server."""
    emulator, port, grpc_port = program("bigquery", "local-bigquery"), free_port(), free_port()
    url = f"http://{HOST}:{port}"
    home = {"HOME": str(emulator.parents[1] / "home")}  # Where DuckDB finds its extensions.
    with tempfile.TemporaryDirectory(prefix="bigquery-") as folder:
        options = ["--host", HOST, "--port", str(port), "--grpc-port", str(grpc_port), "--data-dir", folder]
        with (
            running(
                [emulator, *options], lambda: answers(f"{url}/bigquery/v2/projects/local/datasets"), home
            ),
            proxy_to(port) as proxy,
            client_environment(
                BIGQUERY_EMULATOR_HOST=proxy.url,
                BIGQUERY_STORAGE_EMULATOR_HOST=f"{HOST}:{grpc_port}",
                NO_GCE_CHECK="true",
            ),
        ):
            yield BigQueryProject(url, grpc_port, proxy)
