"""Chooses the arrays that stand for each feature. The choice holds for every batch of every split."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from headwater.dataset.manifest import Feature
from headwater.dataset.nesting import companions_of
from headwater.errors import UsageError, require_columns
from headwater.loader.collection import Collection
from headwater.loader.lengths import Lengths
from headwater.loader.options import LoaderOptions

MISSING, OFFSETS, LENGTHS, SHAPE = ".missing", ".offsets", ".lengths", ".shape"
_SAMPLE_ROWS = 1024


@dataclass(frozen=True)
class Form:
    name: str
    layout: Literal["dense", "ragged", "padded"]
    shape: tuple[int, ...]  # Of one row. Empty also where padding goes to the longest row of the batch.
    filler: Any
    has_mask: bool
    may_lack: bool = True  # Whether a row may be without values.
    is_reshaped: bool = False  # Its shape is that of NAME.shape, which then has no array of its own.

    @property
    def keys(self) -> list[str]:
        beside = {"dense": [], "ragged": [OFFSETS], "padded": [LENGTHS]}[self.layout]
        return [self.name + it for it in ("", *beside, *[MISSING] * self.has_mask)]


def chosen(features: Sequence[Feature], columns: Sequence[str] | None) -> list[Feature]:
    """The named features, and those without which their values could not be put together again."""
    by_name = {it.name: it for it in features}
    if not by_name:
        raise UsageError("The records have no features, so there is nothing to put in a batch.")
    if columns is None:
        return list(features)
    require_columns("columns", columns, by_name)
    companions = companions_of({name for name in columns if by_name[name].depth}, by_name)
    return [by_name[name] for name in dict.fromkeys([*columns, *companions])]


def _filler(feature: Feature, value: Any) -> Any:
    if feature.kind == "int64" and isinstance(value, Integral) and -(2**63) <= int(value) < 2**63:
        return int(value)
    if feature.kind == "float" and isinstance(value, Real):
        return float(value)
    if feature.kind in ("bytes", None) and isinstance(value, str | bytes):
        return value.encode() if isinstance(value, str) else value
    raise UsageError(f"fill: {feature.name!r} is {feature.kind or 'bytes'}, and cannot hold {value!r}.")


def _form(feature: Feature, lengths: Lengths, options: LoaderOptions) -> Form:
    name, is_filled = feature.name, feature.name in options.fill
    blank = {"int64": 0, "float": 0.0 if name in options.pad else math.nan}.get(feature.kind or "", b"")
    filler = _filler(feature, options.fill[name]) if is_filled else blank
    has_mask = lengths.may_be_null and not is_filled
    if name in options.pad:
        width = options.pad[name]
        if width and width < (lengths.most or 0):
            raise UsageError(
                f"pad: {name!r} has up to {lengths.most:,} values in a row, so {width:,} is too few. "
                "Give that many, or None for the longest row of each batch."
            )
        return Form(name, "padded", (width,) if width else (), filler, has_mask)
    if not feature.depth:
        may_lack = lengths.may_be_null or not lengths.least
        return Form(name, "dense", (), filler, may_lack and not is_filled, may_lack)
    if lengths.fixed:
        return Form(name, "dense", (lengths.fixed,), filler, has_mask, lengths.may_be_null)
    if is_filled:
        raise UsageError(f"fill: the rows of {name!r} differ in length. Name it in pad too.")
    return Form(name, "ragged", (), filler, has_mask)


def _reshaped(forms: dict[str, Form], options: LoaderOptions, collection: Collection) -> dict[str, Form]:
    """Restores the shape of each tensor whose first rows agree in it, unless its NAME.shape is asked for."""
    asked = {*(options.columns or ()), *options.fill}
    owners = {
        name + SHAPE: form
        for name, form in forms.items()
        if (shape := forms.get(name + SHAPE)) and shape.name not in asked
        if form.layout == shape.layout == "dense" and collection.kinds[shape.name] == "int64"
    }
    chunks = list(collection.head(list(owners), _SAMPLE_ROWS, lambda it: it.columns)) if owners else []
    for name, form in owners.items() if chunks else ():
        sizes = np.concatenate([it[name].values for it in chunks]).reshape(-1, math.prod(forms[name].shape))
        shapes = np.unique(sizes, axis=0).tolist()
        if len(shapes) == 1 and min(shapes[0]) > 0 and math.prod(shapes[0]) == math.prod(form.shape):
            forms[form.name] = replace(form, shape=tuple(shapes[0]), is_reshaped=True)
            del forms[name]
    return forms


def forms_of(
    features: Sequence[Feature],
    lengths: Mapping[str, Lengths],
    options: LoaderOptions,
    collection: Collection,
) -> list[Form]:
    require_columns("fill", options.fill, (it.name for it in features))
    require_columns("pad", options.pad, (it.name for it in features))
    forms = _reshaped({it.name: _form(it, lengths[it.name], options) for it in features}, options, collection)
    key, count = Counter(key for it in forms.values() for key in it.keys).most_common(1)[0]
    if count > 1:
        raise UsageError(
            f"A batch would have two arrays named {key!r}: that column, and one that describes "
            f'{key.rpartition(".")[0]!r}. Leave one out with columns, or use format="arrow".'
        )
    return list(forms.values())
