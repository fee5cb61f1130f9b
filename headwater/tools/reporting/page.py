"""Gathers what the report shows, and fills the template."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from headwater._util.words import counted
from headwater.dataset import Dataset
from headwater.dataset.names import root_of
from headwater.dataset.remarks import remarks, row_account
from headwater.dataset.series import series_in
from headwater.dataset.statistics import features_in
from headwater.errors import HeadwaterError, StorageError, UsageError, suggest
from headwater.tools.inspection import catalog, lineage_records
from headwater.tools.inspection.diff import compare
from headwater.tools.reporting import words
from headwater.tools.reporting.charts import chart_of, missing_share
from headwater.tools.reporting.graph import graph_of
from headwater.tools.reporting.preparation import balance_of, steps_of
from headwater.tools.reporting.samples import Sample, sample_of

# These bound the page, however wide the table is.
_MOST = {"charts": 48, "schema": 1000, "findings": 50, "splits": 6}
_NOTABLE_DISTANCE = 0.1
_NO_SAMPLES = "Rows and frequent values are left out of this page. `headwater report` shows them."


class Finding(NamedTuple):
    kind: str  # anomaly, schema or remark.
    feature: str | None
    text: str
    split: str = ""


@cache
def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("headwater.tools.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: list[Any] = [words.clip, words.tail, words.percent, words.size, counted]
    environment.filters |= {it.__name__: it for it in filters} | {"commas": "{:,}".format}
    return environment.get_template("page.html")


def _span_before(dataset: Dataset) -> Dataset | None:
    if not dataset.span:
        return None
    root, series = catalog.Catalog(root_of(dataset.uri)), series_in(dataset.manifest)
    earlier = [it for it in root.datasets if series_in(it.manifest) == series and it.span < dataset.span]
    found = max(earlier, key=lambda it: (it.span, root.is_current(it), it.manifest.created), default=None)
    for it in root.closed_datasets:
        if it.run and it.run.series == series and (found.span if found else -1) < it.run.span < dataset.span:
            raise StorageError(f"You may not read {it.uri}.")
    return found


def _statistics(dataset: Dataset | None) -> list[dict[str, Any]]:
    """Each split's features by name."""
    if dataset is None or not dataset.manifest.statistics:
        return []
    return [features_in(dataset.statistics(split)) for split in dataset.rows]


def _each(splits: list[dict[str, Any]], feature: str) -> list[Any]:
    return [split.get(feature) for split in splits]


def _own_findings(dataset: Dataset, types: dict[str, list[str | None]]) -> Iterator[Finding]:
    for name, (old, new) in types.items():
        text = f"Was {old}, and is now {new}." if old and new else f"Is new, as {new}." if new else "Is gone."
        yield Finding("schema", name, text)
    yield from (
        Finding("remark", None, "Has no rows.", name) for name, rows in dataset.rows.items() if not rows
    )
    yield from (Finding("remark", None, it) for it in remarks(dataset.manifest))


def render(
    dataset: Dataset,
    against: Dataset | None = None,
    *,
    anomalies: Sequence[tuple[str, str | None, str]] = (),
    models: Sequence[str] = (),
    samples: bool = True,
    label: str | None = None,
) -> str:
    """`anomalies` are (split, feature, description). `against` is by default the span before.

    Without `samples`, the page has no rows and no text values, and rounds the ranges of numbers.
    """
    names = [it.name for it in dataset.manifest.features if not it.depth]
    if label is not None and label not in names:
        raise UsageError(f"label: there is no column {label!r} with one value a row. {suggest(label, names)}")
    findings = [Finding("anomaly", feature, text, split) for split, feature, text in anomalies]
    try:
        against = against or _span_before(dataset)
    except HeadwaterError as error:  # Another dataset's damage should not cost this one its report.
        findings.append(Finding("remark", None, f"No earlier span is compared. {error}"))
    changes = compare(against, dataset) if against else {"types": {}, "moved": []}
    findings += _own_findings(dataset, changes["types"])
    moved = {it["feature"]: it["distance"] for it in changes["moved"]}
    flags = {name: "moved" for name, distance in moved.items() if distance >= _NOTABLE_DISTANCE}
    flags |= {it.feature: it.kind for it in reversed(findings) if it.feature}

    now, before, rows = _statistics(dataset), _statistics(against), sum(dataset.rows.values())
    features = dataset.manifest.features
    # Where not all fit, those with something to show go first. The page keeps the table's order.
    charted = {it.name for it in sorted(features, key=lambda it: it.name not in flags)[: _MOST["charts"]]}
    charts = [
        (it, chart_of(_each(now, it.name), _each(before, it.name), it.kind, it.depth, samples))
        for it in features
        if now and it.name in charted
    ]
    missing = {it.name: missing_share(_each(now, it.name), it.depth, rows) for it in features if now}
    all_models = list(dict.fromkeys([*models, *lineage_records.models_of(dataset)]))
    return _template().render(
        dataset=dataset,
        manifest=dataset.manifest,
        rows=rows,
        against=against,
        findings=findings,
        moved=changes["moved"],
        flags=flags,
        charts=charts,
        has_earlier=bool(before),
        missing=missing,
        steps=steps_of(dataset),
        account=row_account(dataset.manifest),
        balance=balance_of(dataset, label, samples),
        sample=sample_of(dataset) if samples else Sample(excuse=_NO_SAMPLES),
        graph=graph_of(dataset, all_models),
        most=_MOST,
    )
