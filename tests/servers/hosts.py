"""Hosts on one machine. Each has its own network stack, and empty folders of its own for temporary files.

They hang on a bridge in the caller's network namespace, which must be a private one.
"""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

OWN_ADDRESS = "192.0.2.1"  # Of a range that is kept for examples.
_BRIDGE = "hosts"


def ip(*commands, pid=None):
    inside = ["nsenter", f"--net=/proc/{pid}/ns/net"] if pid else []
    subprocess.run([*inside, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def make_bridge():
    if [name for _, name in socket.if_nameindex() if _is_up(name)] != ["lo"]:
        raise RuntimeError("Run this through scripts/loopback.py, so that it touches no real network.")
    ip(
        f"link add {_BRIDGE} type bridge",
        f"address add {OWN_ADDRESS}/24 dev {_BRIDGE}",
        f"link set {_BRIDGE} up",
    )


def _is_up(name):
    return bool(subprocess.check_output(["ip", "link", "show", "dev", name, "up"]))


def address_of(number):
    return f"192.0.2.{number + 10}"


@contextmanager
def host(number, command, private_folder, log):
    """Runs a command on a new host, which sees `private_folder` empty, and yields its process."""
    start = 'mount -t tmpfs none "$TMPDIR" && cd "$TMPDIR" && read -r connected && exec "$@"'
    with subprocess.Popen(
        ["unshare", "--net", "--mount", "sh", "-c", start, "sh", *command],
        env=os.environ | {"TMPDIR": str(private_folder), "XDG_CACHE_HOME": str(private_folder)},
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
    ) as process:
        try:
            while os.readlink(f"/proc/{process.pid}/ns/net") == os.readlink("/proc/self/ns/net"):
                time.sleep(0.01)
            ip(
                f"link add host{number} type veth peer name eth0 netns {process.pid}",
                f"link set host{number} master {_BRIDGE} up",
            )
            own = f"address add {address_of(number)}/24 dev eth0"
            ip(own, "link set eth0 up", "link set lo up", pid=process.pid)
            process.stdin.write(b"\n")
            process.stdin.flush()
            yield process
        finally:
            process.send_signal(signal.SIGKILL)
