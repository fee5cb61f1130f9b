"""The functions that look through the rows of datasets."""

from collections.abc import Sequence
from typing import Any

from headwater import storage
from headwater.api import Location
from headwater.api.datasets import open
from headwater.dataset import Dataset


def leaks(dataset: Dataset | Location, by: str | Sequence[str] = ()) -> dict[str, int]:
    """Counts what occurs in more than one split, which makes a model look better than it is.

    Args:
        dataset: A dataset, its folder, or a root.
        by: The columns of a key, such as a user's id. Without them, whole rows are compared.

    Returns:
        `keys`, the different rows or keys that are in several splits, and `rows`, all rows that have one.

    Raises:
        UsageError: A column does not exist, or the records are not Examples.
        DataError: A shard is missing or damaged.
    """
    from headwater.tools.inspection.leaks import count_leaks

    return count_leaks(open(dataset), [by] if isinstance(by, str) else by)


def find(root: Location, where: str) -> dict[str, list[dict[str, Any]]]:
    """Finds the datasets that hold certain rows, superseded ones included.

    Args:
        root: An output root or a pipeline root.
        where: A SQL condition on a row's features, such as `email = 'a@example.com'`.

    Returns:
        `found` has each such dataset's `uri`, `span`, `state`, `rows` by split, `models` and `exports`.
        `unsearched` has the datasets that may hold such rows too, each with the `reason`.

    Raises:
        UsageError: The root holds no datasets, or the condition suits none of them.
    """
    from headwater.tools.inspection.search import find_rows

    return find_rows(storage.normalize(root), where)
