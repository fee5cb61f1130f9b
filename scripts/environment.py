"""Creates or updates a development environment, using nothing but the standard library and uv.

tfx      the newest TFX that installs on this machine, with the libraries it holds back
latest   the newest Python and libraries and the linters, without TFX or TensorFlow
torch    PyTorch for the CPU, from conda-forge
loaders  the same, and the data loaders that the benchmarks compare
"""

from __future__ import annotations

import argparse
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHONS = ("3.13", "3.12", "3.11", "3.10")
PYTORCH = ("python=3.12", "pytorch-cpu", "libblas=*=*openblas", "nomkl")


def tfx_version() -> str:
    """TFX 1.21's native dependencies have wheels only for glibc 2.39 or newer and for Apple silicon."""
    if sys.platform == "darwin":
        return "1.21" if platform.machine() == "arm64" else "1.16"
    libc, version = platform.libc_ver()
    return "1.21" if libc == "glibc" and tuple(map(int, version.split(".")[:2])) >= (2, 39) else "1.16"


def find_python(uv: str, versions: tuple[str, ...]) -> str | None:
    """The first of `versions` that is installed. If none is, uv tries to download the first."""
    for version in versions:
        found = subprocess.run(
            [uv, "python", "find", "--system", "--no-project", version],
            # A pyenv shim only answers for the selected version.
            env={**os.environ, "PYENV_VERSION": version},
            capture_output=True,
            text=True,
        )
        if found.returncode == 0:
            return found.stdout.strip()
    fetch = [uv, "run", "--no-project", "--quiet", "--python", versions[0], "python", "-c", ""]
    return None if subprocess.run(fetch, capture_output=True).returncode else versions[0]


def run(*command: str | Path) -> None:
    if status := subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(status)


def from_conda_forge(folder: str | Path, *packages: str) -> None:
    if not shutil.which("micromamba"):
        sys.exit(
            f"This needs {' '.join(packages)} from conda-forge, and micromamba to install it. "
            "Install micromamba (for example `brew install micromamba`, or as its manual says), "
            "put it on PATH and run make again."
        )
    options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    run("micromamba", "create", *options, "--prefix", folder, *packages)


def pythons_for(kind: str) -> tuple[str, ...]:
    return ("3.10",) if kind == "tfx" and tfx_version() == "1.16" else PYTHONS


def create(kind: str, folder: str, uv: str) -> None:
    if kind in ("torch", "loaders"):
        from_conda_forge(folder, *PYTORCH, *(["torchvision"] if kind == "loaders" else []))
        # PyPI's pyarrow would load the system's C++ library, which may be too old for this PyTorch.
        if (library := Path(folder, "lib/libstdc++.so.6")).exists():
            preload = f"import ctypes; ctypes.CDLL({str(library)!r})\n"
            Path(folder, "lib/python3.12/site-packages/libstdcxx.pth").write_text(preload)
        return
    versions = pythons_for(kind)
    if not (python := find_python(uv, versions)):
        sys.exit(f"{folder} needs Python {' or '.join(versions)}. Install it, and run make again.")
    run(uv, "venv", "--quiet", "--clear", "--python", python, folder)


def requirements(kind: str) -> list[str]:
    if kind == "tfx":
        project, groups = ".[all]", ["test", "demo", "dask", "cluster", "benchmark"]
        options = ["--constraints", f"requirements/tfx-{tfx_version()}.txt"]
    elif kind == "latest":
        project = ".[arrays,audio,bigquery,databases,presto,sql,tables]"
        groups = ["test", "peers", "lint", "fuzz", "docs"]
        options = ["--constraints", "requirements/latest.txt", "--upgrade"]
    else:
        project, groups, options = ".", [kind], []
    return ["--editable", project, *(f"--group={it}" for it in groups), *options]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=["tfx", "latest", "torch", "loaders"])
    parser.add_argument("folder", type=os.path.abspath)
    parser.add_argument("--uv", type=os.path.abspath, required=True, help="path of the uv program")
    parser.add_argument("--has-python", action="store_true", help="only check that its Python can be had")
    args = parser.parse_args()

    exists = Path(args.folder, "bin", "python").exists()
    if args.has_python:
        sys.exit(not (exists or find_python(args.uv, pythons_for(args.kind))))
    print(f"Preparing {args.folder}; the first time takes a few minutes", file=sys.stderr)
    if not exists:
        create(args.kind, args.folder, args.uv)
    # Without bytecode, importing TFX takes over 30 s.
    options = ["--quiet", "--compile-bytecode", "--python", args.folder]
    run(args.uv, "pip", "install", *options, *requirements(args.kind))
    # Nor does an editable install compile our own source, which is a third of a short command's time.
    run(Path(args.folder, "bin", "python"), "-m", "compileall", "-q", "headwater", "components", "pipelines")


if __name__ == "__main__":
    main()
