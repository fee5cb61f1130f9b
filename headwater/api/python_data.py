"""pandas, Polars and Arrow data as an input."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from headwater.errors import DataError, UsageError
from headwater.storage.memory import MEMORY

_BATCH_BYTES = 2 << 20


def _to_arrow(data: Any) -> Any:
    import pyarrow as pa

    from headwater.sources.pandas_index import named_range, with_range
    from headwater.sources.python_values import table_of_columns, table_of_rows

    library = type(data).__module__.partition(".")[0]
    if library == "pandas" and hasattr(data, "columns"):
        return table_of_columns(_frame_columns(data))
    if library == "polars":
        return (data.collect() if hasattr(data, "collect") else data).to_arrow()
    if isinstance(data, dict):
        return table_of_columns(data.items())
    if isinstance(data, list) and data and all(isinstance(it, dict) or hasattr(it, "_asdict") for it in data):
        return table_of_rows(data)
    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    elif isinstance(data, pa.RecordBatchReader):
        data = data.read_all()
    elif not isinstance(data, pa.Table) and hasattr(data, "__arrow_c_stream__"):
        data = pa.table(data)
    if isinstance(data, pa.Table):
        return with_range(data, named_range(data.schema), 0, len(data))
    raise UsageError(
        "The input must be a location, a pandas, Polars or Arrow table, a dict of columns or a list of "
        f"dicts; not {type(data).__name__}."
    )


def _frame_columns(frame: Any) -> Iterator[tuple[Any, Any]]:
    yield from frame.items()
    # An index with a name is data. One without is only what is left of the rows' old positions.
    for level, name in enumerate(frame.index.names):
        if name is not None:
            values = frame.index.get_level_values(level).to_series(index=frame.index)
            if name not in list(frame.columns) or not values.equals(frame[name]):
                yield name, values


def _is_table(data: Any) -> bool:
    return type(data).__module__.partition(".")[0] in ("pandas", "polars", "pyarrow") and hasattr(
        data, "columns"
    )


def _as_file(data: Any) -> memoryview:
    import pyarrow as pa

    from headwater.sources.arrow_streams import as_ipc_file

    try:
        return memoryview(as_ipc_file(_to_arrow(data).replace_schema_metadata(), _BATCH_BYTES)).cast("B")
    except MemoryError:
        raise
    except (pa.ArrowException, OverflowError) as error:
        raise DataError(f"Cannot convert the data to Arrow: {error}. Give each column one type.") from None


@contextmanager
def input_options(input: Any) -> Iterator[dict[str, Any]]:
    """The options that stand for an input. Python data becomes Arrow files in memory, named by their hash."""
    if isinstance(input, str | os.PathLike):
        yield {"input": input}
    elif isinstance(input, dict) and input and all(map(_is_table, input.values())):
        names = {split: f"{number}.arrow" for number, split in enumerate(input)}
        with MEMORY.lending({names[split]: _as_file(table) for split, table in input.items()}) as folder:
            yield {"input": folder, "input_split": names}
    else:
        with MEMORY.lending({"data.arrow": _as_file(input)}) as folder:
            yield {"input": f"{folder}/data.arrow"}
