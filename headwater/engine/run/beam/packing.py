"""The bytes of a message. Only Beam carries them, so they are the one place where a pickle is safe."""

import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from functools import cached_property
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import cloudpickle  # Unlike pickle, it can send a Reader from a notebook.
import zstandard

T = TypeVar("T")


def pack(value: Any) -> bytes:
    return zstandard.compress(cloudpickle.dumps(value), 1)


def unpack(data: bytes) -> Any:
    return pickle.loads(zstandard.decompress(data))


class Packed(Sequence[T]):
    """A long list, such as of files, that is packed once, and unpacked only by the tasks that look inside."""

    def __init__(self, parts: list[bytes], length: int) -> None:
        self._parts, self._length = parts, length

    @classmethod
    def of(cls, items: Sequence[T]) -> "Packed[T]":
        return cls([pack(_as_columns(list(items)))], len(items))

    @classmethod
    def joined(cls, lists: Sequence["Packed[T]"]) -> "Packed[T]":
        """A message that holds both this and its parts has their bytes once."""
        return cls([part for it in lists for part in it._parts], sum(map(len, lists)))

    @cached_property
    def _items(self) -> list[T]:
        return list(chain.from_iterable(_as_objects(unpack(it)) for it in self._parts))

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, at: Any) -> Any:
        return self._items[at]

    def __iter__(self) -> Iterator[T]:
        return iter(self._items)

    def __reduce__(self) -> tuple[Any, ...]:
        return Packed, (self._parts, self._length)


class _Columns(NamedTuple):
    """Objects of one class, field by field, which pickles several times as fast."""

    kind: type
    length: int
    fields: dict[str, "_Columns | list[Any]"]


def _as_columns(items: list[Any]) -> _Columns | list[Any]:
    kinds = set(map(type, items))
    if len(kinds) != 1 or not is_dataclass(kind := kinds.pop()) or "__slots__" not in vars(kind):
        return items
    columns = {it.name: _as_columns(list(map(attrgetter(it.name), items))) for it in fields(kind)}
    return _Columns(kind, len(items), columns)


def _as_objects(columns: _Columns | list[Any]) -> list[Any]:
    if isinstance(columns, list):
        return columns
    items: list[Any] = list(map(object.__new__, repeat(columns.kind, columns.length)))
    for name, values in columns.fields.items():
        deque(map(getattr(columns.kind, name).__set__, items, _as_objects(values)), maxlen=0)
    return items
