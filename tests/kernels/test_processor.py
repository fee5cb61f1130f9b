"""A processor without the CRC instructions gets a message, where LLVM would abort."""

import os
import subprocess
import sys

import pytest

from headwater.errors import UsageError
from headwater.kernels import processor


@pytest.mark.parametrize(
    ("name", "features", "host", "works"),
    [
        ("generic", "", "+crc,+neon", False),
        ("neoverse-n1", "-crc", "+crc,+neon", False),
        (None, None, "+fp-armv8,+neon", False),
        (None, None, "-crc,+neon", False),
        (None, None, "+crc,+neon", True),
        ("generic", "+crc", "", True),
        ("apple-m1", None, "", True),
    ],
)
def test_arm64(monkeypatch, name, features, host, works):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    monkeypatch.setattr(processor.config, "CPU_NAME", name)
    monkeypatch.setattr(processor.config, "CPU_FEATURES", features)
    monkeypatch.setattr(processor, "_host_features", lambda: host)
    if works:
        assert processor.require_crc() is None
    else:
        with pytest.raises(UsageError, match=r"ARM64's CRC.*add \+crc to"):
            processor.require_crc()


def test_this_machine_told_to_be_generic(tmp_path):
    variables = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", "import headwater.kernels.frames"]
    run = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert run.returncode == 1 and "Unset NUMBA_CPU_NAME" in run.stderr


HASHING = """
import hashlib, numpy as np
from headwater.kernels import sha256

random = np.random.default_rng(0)
offsets = np.cumsum([0, *random.permutation(200), 5000])
data = np.frombuffer(random.bytes(offsets[-1]), np.uint8)
digests = [int.from_bytes(hashlib.sha256(data[a:b]).digest(), "big") for a, b in zip(offsets, offsets[1:])]
remainders, total = sha256.digests_modulo_and_sum(data, offsets, 997)
print(sha256.LANES, remainders.tolist() == [it % 997 for it in digests], total == sum(digests))
"""


def test_narrow_vectors_give_the_same_hashes(tmp_path):
    variables = os.environ | {"NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", HASHING], env=variables, text=True)
    assert printed.split() == ["8", "True", "True"]
