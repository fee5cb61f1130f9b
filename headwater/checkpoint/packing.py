"""Writes an archive."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

import xxhash

from headwater import storage
from headwater._util.parallel import ordered_map
from headwater._util.resources import usable_cores
from headwater.checkpoint import codec, series
from headwater.checkpoint.archive import LEAD, Archive, Location, ending
from headwater.checkpoint.matching import pairs
from headwater.checkpoint.originals import Contents, Originals
from headwater.checkpoint.reading import MAX_DEPTH, open_contents
from headwater.checkpoint.table import ROW, Table, content_id
from headwater.checkpoint.unpacking import MAX_WORKERS, find_faults
from headwater.errors import DataError, StorageError, UsageError
from headwater.storage import leases, permissions
from headwater.storage.base import Writer
from headwater.storage.local import real


class _Block(NamedTuple):
    file: int
    start: int
    size: int
    dtype: str
    earlier: tuple[int, int] | None  # A file of the base, and an offset in it.


def _blocks(source: Contents, base: Contents | None) -> Iterator[_Block]:
    for (file, span), match in pairs(source, base):
        for at in range(0, span.size, codec.BLOCK_BYTES):
            size = min(codec.BLOCK_BYTES, span.size - at)
            earlier = (match[0], match[1].start + at) if match and at + size <= match[1].size else None
            yield _Block(file, span.start + at, size, span.dtype, earlier)


def _write_blocks(
    output: Writer, source: Contents, base: Contents | None, workers: int
) -> tuple[list[str], bytes]:
    """Gives the files' digests and the table's rows."""
    written: dict[bytes, bytes] = {}

    def encode(block: _Block) -> tuple[_Block, bytes, bytes, tuple[codec.Method, bytes] | None]:
        data = source.read(block.file, block.start, block.start + block.size)
        if (key := xxhash.xxh3_128_digest(data)) in written:
            return block, data, key, None
        earlier = base.read(*block.earlier, block.earlier[1] + block.size) if base and block.earlier else b""
        return block, data, key, codec.encode(data, block.dtype, earlier)

    digests, rows, offset = [xxhash.xxh3_128_hexdigest(b"")] * len(source.files), bytearray(), len(LEAD)
    with closing(ordered_map(encode, _blocks(source, base), workers)) as results:
        for block, data, key, encoded in results:
            if block.start == 0:
                digest = xxhash.xxh3_128()
            digest.update(data)
            digests[block.file] = digest.hexdigest()
            if encoded and key not in written:
                method, stored = encoded
                earlier = (method.transform >= codec.Transform.SAME and block.earlier) or (0, 0)
                checksum = xxhash.xxh3_64_intdigest(stored)
                written[key] = ROW.pack(block.size, offset, len(stored), checksum, *method, *earlier)
                output.write(stored)
                offset += len(stored)
            rows += written[key]
    return digests, bytes(rows)


def _identify(contents: Contents) -> tuple[str, list[tuple[str, int]]]:
    """The id, and each file's digest and size."""
    digests = [contents.digest(index) for index in range(len(contents.files))]
    sizes = [file.size for file in contents.files]
    return content_id(contents.files, digests, contents.folders), list(zip(digests, sizes, strict=True))


def _refuse_inside(uri: str, folder: str) -> None:
    if storage.is_inside(uri, folder):
        raise UsageError(f"Writing {uri} would change {folder}. Put the archive outside it.")


def _taken(uri: str) -> UsageError:
    return UsageError(f"{uri} exists and holds something else. Choose another name, or delete it first.")


@contextmanager
def _pinning(base: str | None, uri: str) -> Iterator[None]:
    """Keeps gc from deleting an archive that the one being written will need."""
    if base is None or not (found := Archive.find(base)):
        yield
        return
    from headwater.dataset import tags_and_pins

    mark = tags_and_pins.Mark("difference", real(uri))
    if series.position_of(found) or base.endswith(f"/{series.ARTIFACT_FILE}"):
        try:
            tags_and_pins.add(base, mark, is_archive=True)
        except StorageError as error:
            raise StorageError(
                f"Cannot pin {base}, so gc could delete it while {uri} needs it. {error} "
                "Pack against a copy of your own, or without a base."
            ) from error
    else:
        tags_and_pins.add_if_writable(base, mark, is_archive=True)
    try:
        yield
    except BaseException:
        with suppress(StorageError):
            if not storage.store_for(uri).stat(uri):
                tags_and_pins.remove(base, mark, is_archive=True)
        raise


def pack(
    source: Location, archive: Location, base: Location | None = None, workers: int | None = None
) -> Archive:
    """Compresses a checkpoint, without loss, into one file.

    Args:
        source: A file or a folder, on any store.
        archive: The file to write, on any store. One with the same content and base is checked and kept.
        base: An earlier checkpoint or its archive. Only the changes from it are then stored, and unpacking
            needs it.
        workers: Threads. By default the usable cores, and at most 12.

    Raises:
        UsageError: `archive` holds something else or lies inside the source, or the base ends a chain of 16
            differences.
        DataError: The source or the base is missing or damaged.
    """
    if workers is not None and workers < 1:
        raise UsageError(f"workers is {workers}. Give 1 or more.")
    source, uri = storage.normalize(source), storage.normalize(archive)
    _refuse_inside(uri, source)
    if os.path.isdir(uri):
        raise UsageError(f"{uri} is a folder, and an archive is one file. Name it, such as {uri}/model.hwc.")
    contents, store = Originals(source), storage.store_for(uri)
    earlier, base_uri, base_id = None, None, None
    base_files: list[tuple[str, int]] = []
    if base is not None:
        _refuse_inside(uri, base_uri := real(storage.normalize(base)))  # A link may lead elsewhere tomorrow.
        earlier = open_contents(base_uri)
        if earlier.depth >= MAX_DEPTH:
            raise UsageError(
                f"{base_uri} ends a chain of {MAX_DEPTH} differences, which is the longest allowed. "
                "Pack without a base, or against an earlier one."
            )
        base_id, base_files = _identify(earlier)

    if store.stat(uri) or os.path.lexists(uri):
        existing = Archive.find(uri)
        if not existing or (existing.id, existing.base_id) != (_identify(contents)[0], base_id):
            raise _taken(uri)
        if faults := find_faults(uri):
            raise DataError(f"{faults[0]} To pack it again, delete {uri} first.")
        return existing

    origin = contents.origin(uri)
    leases.grant(uri)
    with leases.kept(uri), _pinning(base_uri, uri), permissions.create(uri, 0o666 & origin.mode) as output:
        output.write(LEAD)
        digests, rows = _write_blocks(output, contents, earlier, min(workers or usable_cores(), MAX_WORKERS))
        table = Table(contents.files, digests, contents.folders, base_files, rows)
        link = (base_id, base_uri) if base_id and base_uri else None
        output.write(ending(uri, table.id, origin, link, table.serialize()))
        if store.stat(uri):  # Another run got there first.
            raise _taken(uri)
    packed = Archive.find(uri)
    if not packed or packed.id != table.id:
        raise StorageError(f"{uri} was replaced or removed as it was written. Pack to another name.")
    return packed
