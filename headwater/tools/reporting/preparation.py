"""What the report says of how rows were chosen, and of how a label's classes fell into the splits."""

from collections import Counter
from typing import NamedTuple

from headwater.dataset import Dataset
from headwater.errors import HeadwaterError
from headwater.loader.contents import read_blocks
from headwater.tools.reporting.words import clip

_OPTIONS = ("where", "sample", "distinct", "distinct_by", "stratify")
_MOST_CLASSES, _MOST_ROWS = 20, 200_000


class Balance(NamedTuple):
    label: str
    classes: list[str]
    shares: dict[str, list[float]]  # By split.
    is_whole: bool  # Whether every row was counted.


def steps_of(dataset: Dataset) -> list[tuple[str, str]]:
    config = dataset.manifest.config
    derived = [(f"derive {name}", text) for name, text in config.get("derive", {}).items()]
    given = {name: config[name] for name in _OPTIONS if name in config}
    return derived + [
        (name, ", ".join(it) if isinstance(it, list) else "on" if it is True else str(it))
        for name, it in given.items()
    ]


def balance_of(dataset: Dataset, label: str | None, shows_values: bool) -> Balance | None:
    """By default of the column that was stratified, or else of one called label."""
    names = [it.name for it in dataset.manifest.features if not it.depth]
    label = next(
        (it for it in (label, dataset.manifest.config.get("stratify"), "label_name", "label") if it in names),
        None,
    )
    if label is None:
        return None
    try:
        counts = {split: _counted(dataset, split, label) for split, rows in dataset.rows.items() if rows}
    except HeadwaterError:  # The sample's section says why the rows cannot be read.
        return None
    classes = [it for it, _ in sum(counts.values(), Counter[object]()).most_common(_MOST_CLASSES)]
    spelled = list(map(_spelled, classes))
    return Balance(
        label,
        spelled if shows_values else [f"value {rank}" for rank, _ in enumerate(classes, 1)],
        {split: [it[name] / it.total() for name in classes] for split, it in counts.items()},
        all(it.total() == dataset.rows[split] for split, it in counts.items()),
    )


def _spelled(value: object) -> str:
    if value is None:
        return "missing"
    if isinstance(value, bytes):
        return clip(value.decode(errors="replace"))
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _counted(dataset: Dataset, split: str, label: str) -> Counter[object]:
    counts: Counter[object] = Counter()
    for block in read_blocks(dataset, split, [label]):
        values = block.columns[label].flatten()
        counts.update({it["values"]: it["counts"] for it in values.value_counts().to_pylist()})
        counts[None] += len(block.columns[label]) - len(values)
        if counts.total() >= _MOST_ROWS:
            break
    return +counts
