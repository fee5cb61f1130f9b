"""Finds the hashes under which DVC tracks a dataset's local inputs, from DVC's own files."""

import configparser
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import xxhash

from headwater._util.parallel import ordered_map
from headwater._util.resources import usable_cores
from headwater.dataset.manifest import Input, Manifest
from headwater.storage import upwards

_LOCK, _STEP = "dvc.lock", 1 << 20
# A file of DVC's that cannot be understood tracks nothing.
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError, configparser.Error)


def with_dvc_hashes(manifest: Manifest) -> Manifest:
    """Gives a hash only to an input whose bytes, as they were read, still have it."""
    paths = [it.uri for it in manifest.inputs if it.uri[0] == "/"]
    if not (outputs := _outputs(set(paths))):
        return manifest
    owners = {path: next(filter(outputs.__contains__, upwards(path)), None) for path in paths}
    tracked = list({it.uri: it for it in manifest.inputs if owners.get(it.uri)}.values())
    workers = usable_cores() if sum(it.size for it in tracked) > _STEP * len(tracked) else 1
    members: dict[str, dict[str, str]] = {}
    for file, md5 in zip(tracked, ordered_map(_md5_as_read, tracked, workers), strict=True):
        members.setdefault(owners[file.uri] or "", {})[file.uri] = md5
    hashes = {
        path: f"md5:{actual[path]}"
        for output, actual in members.items()
        for path in _unchanged(output, outputs[output], actual)
    }
    return manifest.model_copy(
        update={"inputs": [replace(it, dvc=hashes.get(it.uri)) for it in manifest.inputs]}
    )


def _outputs(paths: set[str]) -> dict[str, str]:
    """The md5 of each output that is recorded beside or above `paths`. Costs one listing for a folder."""
    folders = {above for it in {path.rpartition("/")[0] for path in paths} for above in upwards(it)}
    outputs: dict[str, str] = {}
    for folder in sorted(folders | {""}) if paths else ():
        names: list[str] = []
        with suppress(OSError):
            names = [it for it in os.listdir(f"{folder}/") if it.endswith((".dvc", _LOCK))]
        for name in names:
            beside = f"{folder}/{name.removesuffix('.dvc')}"
            if name == _LOCK or beside in paths or beside in folders:
                with suppress(*_UNREADABLE):
                    outputs.update(_recorded_in(f"{folder}/", name))
    return outputs


def _read_yaml(path: str) -> Any:
    import yaml

    with suppress(OSError, yaml.YAMLError):
        return yaml.load(Path(path).read_bytes(), yaml.BaseLoader)  # A hash may look like a number.
    return {}


def _recorded_in(folder: str, name: str) -> Iterator[tuple[str, str]]:
    content = _read_yaml(folder + name)
    stages = [content]
    if name == _LOCK:
        declared, stages = _read_yaml(f"{folder}dvc.yaml").get("stages", {}), []
        for title, locked in content["stages"].items():
            stage = declared.get(title.partition("@")[0], {})
            stages.append(locked | {"wdir": stage.get("do", stage).get("wdir", "")})
    for stage in stages:
        for out in stage.get("outs", ()):
            if isinstance(out.get("md5"), str):
                yield os.path.normpath(os.path.join(folder, stage.get("wdir", ""), out["path"])), out["md5"]


def _digests(path: str) -> tuple[str, str]:
    md5, fingerprint = hashlib.md5(usedforsecurity=False), xxhash.xxh3_128()
    with open(path, "rb", buffering=0) as file:
        while data := file.read(_STEP):
            md5.update(data)
            fingerprint.update(data)
    return md5.hexdigest(), f"xxh128:{fingerprint.hexdigest()}"


def _md5_as_read(file: Input) -> str:
    """Empty if the file has changed since the run read it."""
    with suppress(OSError):
        if os.path.isdir(file.uri):
            members = (str(it) for it in Path(file.uri).rglob("*") if it.is_file())
            return _folder_md5(file.uri, {it: _digests(it)[0] for it in members})
        md5, fingerprint = _digests(file.uri)
        if fingerprint == file.fingerprint.partition(" ")[0]:
            return md5
    return ""


def _folder_md5(folder: str, hashes: dict[str, str]) -> str:
    listed = [{"md5": md5, "relpath": path[len(folder) + 1 :]} for path, md5 in sorted(hashes.items())]
    return f"{hashlib.md5(json.dumps(listed).encode(), usedforsecurity=False).hexdigest()}.dir"


def _unchanged(output: str, md5: str, actual: dict[str, str]) -> list[str]:
    if output in actual:
        return [output] if md5 and actual[output] == md5 else []
    if _folder_md5(output, actual) == md5:
        return list(actual)
    # Only a part of the folder was read, or a part has changed. DVC's cache lists each file's hash.
    for cache in _caches(output):
        with suppress(*_UNREADABLE):
            listed = json.loads(Path(cache, md5[:2], md5[2:]).read_bytes())
            known = {f"{output}/{it['relpath']}": it["md5"] for it in listed}
            return [path for path in actual if known.get(path) == actual[path]]
    return []


def _caches(output: str) -> Iterator[str]:
    """The project's cache, as DVC 3 and as DVC 2 lay it out."""
    for own in filter(os.path.isdir, (f"{it}/.dvc" for it in upwards(output))):
        settings = configparser.ConfigParser(interpolation=None, strict=False)
        with suppress(*_UNREADABLE):
            settings.read([f"{own}/config", f"{own}/config.local"])
        cache = os.path.join(own, settings.get("cache", "dir", fallback="cache"))
        yield from (f"{cache}/files/md5", cache)
