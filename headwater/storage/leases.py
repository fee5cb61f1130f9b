"""A lease, a hidden file beside a folder, tells gc that a run is writing there.

gc ends a lease before it removes the folder, and a run checks its own as it publishes. So even a
lease that was wrongly taken for expired costs only the run, and never yields half a dataset.

A lease changes only by compare-and-swap. gc signs the one that it ends, and removes the folder only if its
signature is still there once it has looked. So of two gc runs, or a gc and a run, exactly one has its way.
"""

import fcntl
import json
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from headwater import storage
from headwater.errors import HeadwaterError, StorageError
from headwater.storage import ObjectStore, documents
from headwater.storage.base import settled
from headwater.storage.local import reporting

Lease = dict[str, Any]  # Empty if there is none.

PREFIX = ".lease-"
RENEWAL_SECONDS = 600
_ENDED, _SWAPS, _REMOVAL_SECONDS = 0, 20, 60


def _uri(folder: str) -> str:
    parent, _, name = folder.rpartition("/")
    return f"{parent}/{PREFIX}{name}"


def _parsed(data: bytes | None) -> Lease:
    with suppress(ValueError, KeyError, TypeError):  # Leases are not flushed, so a power cut can empty one.
        lease = json.loads(data or b"")
        return {**lease, "renewed": lease["renewed"]}
    return {}


def _read(folder: str) -> Lease:
    uri = _uri(folder)
    return _parsed(settled(uri, lambda: storage.read_whole(uri)))


def _write(folder: str, lease: Lease) -> None:
    for attempts_left in reversed(range(_SWAPS)):
        try:
            return documents.write(_uri(folder), lease, durable=False)
        except StorageError as error:
            # With a very short expiry, gc takes the partial file for a dead run's.
            if not attempts_left or not isinstance(error.__cause__, FileNotFoundError):
                raise


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Keeps others from changing a lease on disk. The lock ends with the process, however that ends."""
    path = _uri(folder)
    while True:
        with reporting("lock", path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            try:
                is_in_place = os.path.samestat(os.fstat(descriptor), os.stat(path))
            except FileNotFoundError:
                is_in_place = False
            if is_in_place:
                yield
                return
        finally:
            os.close(descriptor)


def _change(folder: str, decide: Callable[[Lease], Lease]) -> Lease:
    """Replaces the lease by what `decide` makes of it, with no other change in between."""
    store, uri = storage.store_for(folder), _uri(folder)
    if not isinstance(store, ObjectStore):
        if decide(lease := _read(folder)) == lease:
            return lease
        with _locked(folder):
            if not (new := decide(lease := _read(folder))):
                store.remove(uri)
            elif new != lease:
                _write(folder, new)
        return new
    for _ in range(_SWAPS):
        entry, data = store.load(uri)
        if (new := decide(lease := _parsed(data))) == lease:
            return lease
        # Not every store deletes on a condition, so a lease first says that it is about to go.
        going = {"renewed": time.time(), "adopted": True, "going": True}
        if store.swap(uri, documents.to_bytes(new or going), entry):
            if not new:
                store.remove(uri)
            return new
    raise StorageError(f"Cannot use the lease of {folder}: it keeps changing. Run again.")


def renewed(folder: str) -> float | None:
    """When the lease was last renewed, in seconds since 1970, or None if there is none."""
    return _read(folder).get("renewed")


def _is_held(lease: Lease) -> bool:
    return bool(lease.get("renewed")) and "adopted" not in lease


def is_held(folder: str) -> bool:
    return _is_held(_read(folder))


def is_ended(folder: str) -> bool:
    return renewed(folder) == _ENDED


def is_condemned(folder: str) -> bool:
    return "condemned" in _read(folder)


def grant(folder: str) -> None:
    _write(folder, {"renewed": time.time()})


def grant_once(folder: str) -> None:
    """For workers, any of which may be the first."""
    _change(folder, lambda it: it or {"renewed": time.time()})


def renew(folder: str) -> None:
    with suppress(HeadwaterError):  # The next renewal comes long before the lease expires.
        _change(folder, lambda it: {"renewed": time.time()} if _is_held(it) else it)


def adopt(folder: str) -> None:
    """Starts the clock for a folder without a lease. A run that still writes there does not hold this one."""
    _change(folder, lambda it: it or {"renewed": time.time(), "adopted": True})


def end(folder: str) -> str:
    """Announces that the folder may be removed, and returns the signature that `condemning` asks for."""
    signature = uuid.uuid4().hex

    def ended(lease: Lease) -> Lease:
        is_going = "going" in lease and time.time() - lease["renewed"] < _REMOVAL_SECONDS
        return lease if is_going or "condemned" in lease else {"renewed": _ENDED, "by": signature}

    _change(folder, ended)
    return signature


def spare(folder: str, signature: str | None = None) -> bool:
    """Takes back the end of a lease: the one with this signature, or anyone's. False if it is too late."""

    def spared(lease: Lease) -> Lease:
        is_open = lease.get("renewed") == _ENDED and "condemned" not in lease
        return {} if is_open and signature in (None, lease.get("by")) else lease

    return "condemned" not in _change(folder, spared)


@contextmanager
def condemning(folder: str, signature: str | None) -> Iterator[bool]:
    """Tells whether the folder may go. If so, the block must make it invisible.

    On disk nothing can spare it meanwhile. In an object store nothing can ever again, and if the block is
    cut short, whoever comes next may finish it, with no signature.
    """

    def is_signed(lease: Lease) -> bool:
        return signature is not None and lease.get("by") == signature

    if isinstance(storage.store_for(folder), ObjectStore):
        condemned = {"renewed": _ENDED, "condemned": True}
        yield "condemned" in _change(folder, lambda it: condemned if is_signed(it) else it)
        return
    with _locked(folder):
        if not (lease := _read(folder)):
            release(folder)  # Locking made an empty one.
        yield is_signed(lease)


def release(folder: str) -> None:
    storage.store_for(folder).remove(_uri(folder))


def lost(folder: str) -> StorageError:
    return StorageError(f"Cannot publish {folder}: its lease expired, and gc cleared it. Run again.")


@contextmanager
def kept(folder: str, is_released: bool = True) -> Iterator[None]:
    """Renews a granted lease in the background, and releases it at the end unless gc has ended it."""
    done = threading.Event()

    def keep() -> None:
        while not done.wait(RENEWAL_SECONDS):
            renew(folder)

    renewer = threading.Thread(target=keep, name="headwater-lease", daemon=True)
    renewer.start()
    try:
        yield
    except (HeadwaterError, OSError) as error:
        # On disk, gc's work shows first as a file that has vanished.
        if isinstance(error.__cause__ or error, FileNotFoundError) and not is_held(folder):
            raise lost(folder) from None
        raise
    finally:
        done.set()
        renewer.join()
        with suppress(StorageError):  # It expires anyway.
            if is_released and not is_ended(folder):
                release(folder)
