"""Runs shell commands in two lanes, prints each one's output whole as it ends, and fails if any did.

A lane that comes free takes the next command, so give the longest first.

Usage: side_by_side.py COMMAND...
"""

from __future__ import annotations

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed

LANES = 2


def run(command: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def main(commands: list[str]) -> int:
    print(*(f"Queued: {command}" for command in commands), sep="\n", flush=True)
    failed = []
    with ThreadPoolExecutor(LANES) as pool:
        for future in as_completed([pool.submit(run, command) for command in commands]):
            result = future.result()
            print(f"\n==> {result.args}\n{result.stdout.decode(errors='replace')}", end="", flush=True)
            if result.returncode:
                failed.append(result.args)
    for command in failed:
        print(f"FAILED: {command}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
