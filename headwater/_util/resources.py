"""The cores, memory and cache folder that this process may use, in a container or outside one."""

import gc
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DEFAULT_MEMORY = 1 << 30
COLLECTION_THRESHOLD = 200_000
CGROUP_ROOT, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _cgroup_values(controller: str, *file_names: str) -> list[list[int]]:
    """The numbers in the named files, for this process's group and each one above it that sets them."""
    found = []
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                for group in (Path(path), *Path(path).parents):
                    folder = CGROUP_ROOT / controller / group.relative_to("/")
                    with suppress(OSError, ValueError):  # ValueError is the word "max".
                        found.append(
                            [int(n) for name in file_names for n in (folder / name).read_text().split()]
                        )
    return found


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = _cgroup_values("", "cpu.max") + _cgroup_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def default_memory() -> int:
    """1 GB, or more where many cores need it, but never over half of what the machine or container has."""
    limits = _cgroup_values("", "memory.max") + _cgroup_values("memory", "memory.limit_in_bytes")
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    wanted = max(DEFAULT_MEMORY, usable_cores() * (256 << 20))
    return min(wanted, min([installed, *(limit for (limit,) in limits)]) // 2)


def cache_folder() -> str:
    return os.path.expanduser(os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "headwater"))


@contextmanager
def rare_collections() -> Iterator[None]:
    """A run makes some objects for each file and no cycles, so looking for those only slows it."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < COLLECTION_THRESHOLD:
        yield
        return
    gc.set_threshold(COLLECTION_THRESHOLD, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
