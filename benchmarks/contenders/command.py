"""The `headwater` command. Unlike the other contenders, its time includes starting Python and imports."""

import os
import subprocess
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from benchmarks.worker import MAXRSS_UNIT

PACKAGES = ("pyarrow",)


def run(source: Path, output: Path, flags: Sequence[str] = (), show_help: bool = False) -> int:
    program = os.path.join(sysconfig.get_path("scripts"), "headwater")
    arguments = ["--help"] if show_help else ["ingest", str(source), str(output), *flags]
    _, status, usage = os.wait4(os.posix_spawn(program, [program, *arguments], os.environ), 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), [program, *arguments])
    return usage.ru_maxrss * MAXRSS_UNIT
