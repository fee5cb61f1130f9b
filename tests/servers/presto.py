"""Trino and PrestoDB, each a single node with the `memory` and `tpch` catalogs."""

import json
import os
import socket
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.request import Request

from .process import HOST, free_port, open_url, program, running
from .proxy import proxy_to

USER = "tester"
_CATALOGS = ("memory", "tpch")
_JVM = ["-Xmx2G", "-XX:+ExitOnOutOfMemoryError", "-XX:-UsePerfData", "-Djdk.attach.allowAttachSelf=true"]
_QUICK_START = [
    "-XX:TieredStopAtLevel=1",
    "-XX:ReservedCodeCacheSize=256M",
    "-XX:+UseParallelGC",
    "-Xverify:none",
]
_OWN_SETTINGS = {
    "trino": ["web-ui.enabled=false", "protocol.v1.alternate-header-name=Presto"],
    "presto": ["discovery-server.enabled=true"],
}


class Coordinator:
    """`execute` goes straight to the server, so the proxy sees only the requests of the code under test."""

    def __init__(self, name, port, proxy):
        self.name, self.url, self.proxy = name, f"http://{HOST}:{port}", proxy
        self.uri = f"{name}://{USER}@{HOST}:{proxy.server_port}/memory/default"
        self.direct_uri = f"{name}://{USER}@{HOST}:{port}/memory/default"

    def execute(self, sql):
        """The rows, as the server's JSON has them."""
        session = {"User": USER, "Catalog": "memory", "Schema": "default"}
        headers = {f"X-{self.name.title()}-{key}": value for key, value in session.items()}
        request, rows = Request(f"{self.url}/v1/statement", sql.encode(), headers), []
        while True:
            with open_url(request, timeout=60) as response:
                page = json.load(response)
            if "error" in page:
                raise RuntimeError(f"{page['error']['message']}\n{sql}")
            rows += page.get("data", [])
            if "nextUri" not in page:
                return rows
            request = Request(page["nextUri"], headers=headers)

    def is_ready(self):
        # PrestoDB's status page says so some seconds before it has a node to run a query on.
        try:
            return bool(self.execute("SELECT name FROM tpch.tiny.region"))
        except (OSError, RuntimeError):
            return False


def _configure(name, home, folder, port, jvm_options):
    files = {
        "config.properties": [
            *("coordinator=true", "node-scheduler.include-coordinator=true", f"plugin.dir={folder}/plugins"),
            *(f"http-server.http.port={port}", f"discovery.uri=http://{HOST}:{port}", *_OWN_SETTINGS[name]),
        ],
        "node.properties": [
            *("node.environment=test", "node.id=only"),
            *(f"node.bind-ip={HOST}", f"node.internal-address={HOST}"),
        ],
        "jvm.config": [*jvm_options, f"-Djava.io.tmpdir={folder}"],
    }
    (folder / "etc/catalog").mkdir(parents=True)
    (folder / "plugins").mkdir()
    for catalog in _CATALOGS:
        files[f"catalog/{catalog}.properties"] = [f"connector.name={catalog}"]
        (folder / "plugins" / catalog).symlink_to(home / f"opt/{name}-server/plugin" / catalog)
    for path, lines in files.items():
        (folder / "etc" / path).write_text("\n".join(lines) + "\n")


@contextmanager
def _coordinator(name, quick_start):
    launcher, port = program(name, f"{name}-server"), free_port()
    home = launcher.parents[1]
    # The launcher wants a `python` and a `java`.
    path = f"{Path(sys.executable).parent}:{home}/lib/jvm/bin:{home}/bin:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory(prefix=f"{name}-") as folder, proxy_to(port) as proxy:
        _configure(name, home, Path(folder), port, _JVM + (_QUICK_START if quick_start else []))
        server = Coordinator(name, port, proxy)
        command = ["sh", launcher, "run", "--etc-dir", f"{folder}/etc", "--data-dir", f"{folder}/data"]
        with running(command, server.is_ready, {"PATH": path}, patience=240):
            yield server


def trino_server(quick_start=True):
    """A quick start costs speed later, so a benchmark turns it off."""
    return _coordinator("trino", quick_start)


def presto_server(quick_start=True):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise RuntimeError(
            "PrestoDB opens ports on every interface, so it runs only where there is none but loopback. "
            "Put scripts/loopback.py before your command."
        )
    return _coordinator("presto", quick_start)
