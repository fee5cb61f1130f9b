"""Runs shell commands at the same time, prints each one's output whole as it ends, and fails if any did.

Usage: side_by_side.py COMMAND...
"""

from __future__ import annotations

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed


def run(command: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def main(commands: list[str]) -> int:
    print(*(f"Started: {command}" for command in commands), sep="\n", flush=True)
    failed = []
    with ThreadPoolExecutor(len(commands)) as pool:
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
