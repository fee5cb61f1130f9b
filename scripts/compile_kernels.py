"""Fills Numba's cache with every kernel. With --check, fails if any was missing from it."""

import argparse
import importlib
import pkgutil
import sys

from numba.core.dispatcher import Dispatcher

import headwater.kernels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a kernel had to be compiled")
    args = parser.parse_args()

    functions = {
        f"{value.py_func.__module__}.{value.__name__}": value.stats
        for module in pkgutil.walk_packages(headwater.kernels.__path__, "headwater.kernels.")
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, Dispatcher)
    }
    loaded = sum(bool(stats.cache_hits) for stats in functions.values())
    compiled = [name for name, stats in functions.items() if stats.cache_misses]
    print(f"Loaded {loaded} kernels from the cache and compiled {len(compiled)} functions")
    if args.check and compiled:
        sys.exit(f"Not in the cache: {', '.join(compiled)}")


if __name__ == "__main__":
    main()
