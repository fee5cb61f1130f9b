"""What every server needs: its program, a port, a process that ends with the block, clients' settings."""

import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

HOST = "127.0.0.1"
_INSTALLED = Path(os.environ.get("HEADWATER_TEST_SERVERS", Path(__file__).parents[2] / ".venv" / "servers"))

open_url = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def program(server, name):
    path = _INSTALLED / server / "bin" / name
    if not path.exists():
        raise RuntimeError(f"{path} is missing. Run `make servers`.")
    return path


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def answers(url):
    try:
        with open_url(url, timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def running(command, is_ready, variables=None, patience=60):
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, env=os.environ | (variables or {}), stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + patience
            while not is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read().decode(errors='replace')}")
                time.sleep(0.05)
            yield
        finally:
            process.kill()


@contextmanager
def client_environment(**variables):
    """Sets variables for this process and its children, and on leaving restores only those."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
