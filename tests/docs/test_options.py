"""An option has one name: as a flag, in YAML, in Python and for a component."""

from pathlib import Path
from unittest.mock import Mock

import click
import pytest
import yaml

import headwater
from headwater.cli.ingest import ingest
from headwater.options.config import IngestConfig
from headwater.tools.retention.policy import Policy

from .shell import command_of

NAMES = {field.alias or name for name, field in IngestConfig.model_fields.items()}
# Between them, every option, with a value that is not its default.
CASES = yaml.safe_load("""
- {input: data, format: csv, pattern: '{SPAN}/*', span: 3, window: 2, first_span: 1, marker: done,
   allow_empty: true, split: {a: 1, b: 3}, split_by: [x, y], feature_order: bytewise, shuffle: false, seed: 5,
   shards: 2, shard_size: 1MB, compression: 6, payload: parquet, rejects: 9, select: [x, z], drop: [w],
   rename: {z: y}, types: {x: text}, schema: schema.pbtxt, inherit: false, time_format: '%d', missing: empty,
   delimiter: ;, quote: "'", header: 2, encoding: cp1252, decimal: ',', thousands: ., null_markers: [nil],
   skip_rows: 1, skip_footer: 0, escape: ^, keep_spaces: true, records: out.hits, series: rides,
   resplit: true,
   image_column: x, label_column: y, labels: [cat], statistics: false, workers: 3, memory: 2GB}
- {input: data, split_by: [x], split_range: {a: ..5, b: 5..}, context_columns: [x]}
- {input: data, where: x > 1, derive: {y: x + 1}, sample: 0.5, distinct_by: [x], stratify: x}
- {input: data, distinct: true}
- {input: data, audio_column: x}
- {input: data, snapshot: '3', span_column: day}
- {input: data, incremental: true}
- {input: data, input_split: {a: a/*, b: b/*}}
- {input: data, backfill: 1..2, beam_args: [--runner=DirectRunner]}
- {input: 'bigquery://p', query: SELECT @n, parameters: {n: 1}, location: EU, destination_dataset: d,
   maximum_bytes_billed: 1GB, max_attempts: 2, request_timeout: 5}
- {input: 'trino://localhost', query: SELECT 1, password_env: A, password_file: b, token_env: C,
   token_file: d, tls: true, ca_file: e, client_name: f, partition_column: x, partitions: 2}
""")


def test_each_flag_is_an_option():
    flags = {
        it.opts[0].removeprefix("--").replace("-", "_") for it in ingest.get_params(click.Context(ingest))
    }
    assert flags - {"help", "config", "dry_run", "json"} == NAMES - {"beam_args"}
    assert {name for case in CASES for name in case} == NAMES - {"output"}


def test_gcs_flags_are_its_policy():
    flags = {it.name for it in command_of(["gc"])[0].params}
    assert flags - {"root", "metadata", "delete", "as_json"} == set(Policy.model_fields)


def as_flags(options):
    for name, value in options.items():
        flag = name.replace("_", "-")
        if name == "beam_args":
            yield from ("--", *value)
        elif isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        elif isinstance(value, dict):
            yield from (f"--{flag}={key}:{it}" for key, it in value.items())
        else:
            yield from (f"--{flag}={it}" for it in (value if isinstance(value, list) else [value]))


@pytest.mark.parametrize("case", CASES)
def test_flags_yaml_and_python_make_the_same_config(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("headwater.api.ingest.resolve_backfill", resolve := Mock(return_value=[]))
    options = dict(case)
    location = options.pop("input")
    Path("options.yaml").write_text(yaml.safe_dump(case | {"output": "out"}))
    ingest.main([location, "out", *as_flags(options)], standalone_mode=False)
    ingest.main(["--config", "options.yaml"], standalone_mode=False)
    monkeypatch.setattr("headwater.api.ingest.preview_each", resolve)
    headwater.dry_run(location, "out", **options)
    flags, file, keywords = (it.args[0] for it in resolve.call_args_list)
    assert flags == file == keywords
    assert keywords.dump().keys() == {*case, "output"} - {"beam_args"}


@pytest.mark.tfx
@pytest.mark.parametrize("case", [it for it in CASES if "backfill" not in it])
def test_components_make_the_same_config(case):
    from headwater import components
    from headwater.components.arguments import ingest_config

    options = dict(case)
    location = options.pop("input")
    if location.startswith("bigquery"):
        component = components.BigQueryExampleGen(project="p", **options)
    else:
        kind = components.PrestoExampleGen if "query" in case else components.FileBasedExampleGen
        component = kind(location, **options)
    assert ingest_config(component.exec_properties) == IngestConfig.parse(case)
