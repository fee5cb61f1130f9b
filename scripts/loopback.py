#!/usr/bin/env python3
"""Runs a command in a new Linux network namespace, whose only interface is loopback.

Usage: loopback.py COMMAND [ARGUMENT...]
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def enter_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    # Only root may make a network namespace without a user namespace to own it.
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET | (CLONE_NEWUSER if user else 0)):
        raise OSError(os.strerror(ctypes.get_errno()))
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def main(command: list[str]) -> None:
    if not command:
        sys.exit(__doc__)
    if sys.platform != "linux":
        sys.exit("Network namespaces need Linux. Run this in a Linux virtual machine.")
    try:
        enter_namespace()
    except OSError as error:
        sys.exit(
            f"Cannot make a network namespace: {error}. "
            "It takes root with CAP_SYS_ADMIN, or a system that allows unprivileged user namespaces."
        )
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
