"""A base install works with neither the checkout nor TFX."""

import gzip
import json
import os
import subprocess
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.latest
as_root_needs_namespaces = pytest.mark.namespaces if os.geteuid() == 0 else lambda test: test

ROWS = 100
PACKAGES = {
    "headwater": "headwater",
    "components": "headwater/components",
    "pipelines": "headwater/pipelines",
}


def run(command, folder):
    """Runs as a new user would: with an empty home and none of this process's variables."""
    (folder / "home").mkdir(exist_ok=True)
    env = {"HOME": str(folder / "home"), "TMPDIR": str(folder), "PATH": os.environ["PATH"]}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def assert_ingests(environment, folder, prefix=()):
    cities = [f"city-{row:03}".encode() for row in range(ROWS)]
    (folder / "trips.csv").write_bytes(b"city,fare\n" + b"".join(city + b",1.5\n" for city in cities))

    process = run([*prefix, environment / "bin/headwater", "ingest", "trips.csv", "out", "--json"], folder)

    assert process.returncode == 0, process.stderr
    summary = json.loads(process.stdout)
    assert sum(summary["rows"].values()) == ROWS
    records = b"".join(gzip.decompress(file.read_bytes()) for file in Path(summary["uri"]).glob("Split-*/*"))
    assert [records.count(city) for city in cities] == [1] * ROWS


def read_only(*folders):
    """Returns a command prefix under which nothing in `folders` can be written."""
    if os.geteuid() != 0:
        # Folders only: the files may be hard links into uv's cache.
        for folder in folders:
            for path, _, _ in os.walk(folder):
                os.chmod(path, 0o555)
        return []
    # Root ignores permissions, so it gets read-only mounts that only the command sees.
    script = 'while [ "$1" != -- ]; do mount --bind -o ro "$1" "$1"; shift; done; shift; exec "$@"'
    return ["unshare", "--mount", "sh", "-ec", script, "sh", *folders, "--"]


def test_wheel_holds_the_three_source_folders_as_one_package(wheel, repository):
    expected = {
        f"{package}/{file.relative_to(repository / folder)}"
        for folder, package in PACKAGES.items()
        for file in (repository / folder).rglob("*")
        if file.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_wheel_ingests_without_tfx(install, wheel, tmp_path):
    environment = install(wheel)
    installed = {path.name for path in environment.glob("lib/*/site-packages/*")}
    assert "headwater" in installed
    assert not installed & {"tfx", "tensorflow", "apache_beam", "ml_metadata"}

    assert_ingests(environment, tmp_path)


def test_wheel_gives_the_tutorials_the_files_of_a_clone(install, wheel, repository, tmp_path):
    command = [install(wheel) / "bin/headwater", "tutorial-files"]

    def files(folder):
        return {it.relative_to(folder): it.read_bytes() for it in folder.glob("configs/sample/*/*")}

    assert [run(command, tmp_path).returncode for _ in range(2)] == [0, 0]
    assert files(tmp_path) == files(repository) != {}

    (own := tmp_path / "configs/sample/span-2/rides.csv").write_text("mine")
    assert "holds something else" in run(command, tmp_path).stderr and own.read_text() == "mine"


def test_git_url_installs_what_the_wheel_holds(install, repository, wheel, tmp_path):
    environment = install(f"git+{repository.as_uri()}")
    (packages,) = environment.glob("lib/*/site-packages")
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            assert ".dist-info/" in name or (packages / name).read_bytes() == archive.read(name)
    assert run([environment / "bin/headwater", "ingest", "--help"], tmp_path).returncode == 0


@as_root_needs_namespaces
def test_read_only_install_ingests(install, wheel, tmp_path):
    environment, home = install(wheel), tmp_path / "home"
    home.mkdir()
    (package,) = environment.glob("lib/*/site-packages/headwater")
    prefix = read_only(environment, home)
    for folder in (package, home):
        assert run([*prefix, "touch", folder / "probe"], tmp_path).returncode != 0

    assert_ingests(environment, tmp_path, prefix)
