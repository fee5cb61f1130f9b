"""Checks for the CRC instructions, since LLVM aborts the process if it must compile them and may not."""

import platform

from llvmlite import binding
from numba import config

from headwater.errors import UsageError

_BASELINES = ("generic", "x86-64")  # The names of processors that have no optional instructions.


def _host_features() -> str:
    try:
        return binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot tell on every system, and then goes by the processor's name.
        return ""


def has_feature(feature: str) -> bool | None:
    """None where only the processor's name could tell."""
    settings = vars(config)  # Numba fills these in from NUMBA_CPU_NAME and NUMBA_CPU_FEATURES.
    if (features := settings["CPU_FEATURES"]) is None and (found := _host_features()):
        return f"+{feature}" in found.split(",")
    signs = {it[1:]: it[:1] for it in (features or "").split(",")}
    return signs[feature] == "+" if feature in signs else None


def require_crc() -> None:
    is_arm = platform.machine().lower() in ("arm64", "aarch64")
    feature, name = ("crc", "ARM64's") if is_arm else ("crc32", "SSE 4.2's")
    if (is_there := has_feature(feature)) is None:
        is_there = (vars(config)["CPU_NAME"] or binding.get_host_cpu_name()) not in _BASELINES
    if not is_there:
        raise UsageError(
            f"Headwater needs {name} CRC instructions, and the processor that Numba compiles for lacks them. "
            f"Unset NUMBA_CPU_NAME and NUMBA_CPU_FEATURES, or add +{feature} to the latter. "
            "In a virtual machine, pass the host's processor through."
        )
