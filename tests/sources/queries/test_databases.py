"""SQLite and DuckDB files, and a real PostgreSQL."""

import datetime
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from subprocess import PIPE
from unittest.mock import Mock

import duckdb
import pyarrow as pa
import pytest
from oracles import column, rows
from servers.postgres import PASSWORD, postgres_server

import headwater
from headwater._util import retries
from headwater.errors import DataError, StorageError, UsageError

WHOLE = {"split": {"all": 1}, "shuffle": False, "inherit": False}
TRIPS = """DROP TABLE IF EXISTS trips; CREATE TABLE trips (n integer, city text, fare double precision);
INSERT INTO trips VALUES (1, 'Oslo', 2.5), (2, NULL, NULL), (19753, 'it''s \\ é', -1)"""
everywhere = pytest.mark.parametrize("database", ["sqlite", "duck", "postgres"], indirect=True)
only = lambda name: pytest.mark.parametrize("database", [name], indirect=True)  # noqa: E731


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture
def database(request, tmp_path, monkeypatch):
    """Ingests a query's result, from a database with the table `trips`."""
    login = {}
    if request.param == "postgres":
        server = request.getfixturevalue("postgres")
        server.run(TRIPS)
        monkeypatch.setenv("SECRET", PASSWORD)
        uri, login = server.uri, {"password_env": "SECRET"}
    elif request.param == "sqlite":
        with closing(sqlite3.connect(path := tmp_path / "my 100%.db")) as connection:
            connection.executescript(TRIPS)
        uri = f"sqlite:///{path}"
    else:
        with duckdb.connect(path := tmp_path / "my.db") as connection:
            connection.execute(TRIPS)
        uri = f"duckdb:///{path}"
    return lambda query, **more: headwater.ingest(uri, tmp_path / "out", query=query, **WHOLE | login | more)


@everywhere
def test_rows_parameters_and_spans(database, convert):
    twin = pa.table({"n": [19753, 2, 1], "city": ["it's \\ é", None, "Oslo"], "fare": [-1, None, 2.5]})
    assert rows(database("SELECT * FROM trips ORDER BY n DESC; -- all")) == rows(convert(twin))
    query = (
        "SELECT n, '@n;' AS t FROM trips WHERE city=@city AND n-@n > 0 AND fare <@x AND @yes AND @no IS NULL"
    )
    parameters = {"city": "it's \\ é", "n": -1, "x": 0.1, "yes": True, "no": None}
    assert rows(database(query, parameters=parameters)) == [{"n": [19753], "t": [b"@n;"]}]
    dataset = database("SELECT n FROM trips WHERE n = @span_begin_timestamp / 86400", span="2024-01-31")
    assert (dataset.manifest.span, column(dataset, "n")) == (19753, [[19753]])
    assert database("SELECT * FROM trips WHERE n < 0", allow_empty=True).rows == {"all": 0}
    with pytest.raises(UsageError, match="give city a value"):
        database("SELECT @city")
    with pytest.raises(DataError, match="failed.*trops"):
        database("SELECT * FROM trops")


@everywhere
def test_nothing_is_changed(database):
    for query in ("DELETE FROM trips", "SELECT 1; DELETE FROM trips"):
        with pytest.raises(UsageError, match="othing was run"):
            database(query)
    with pytest.raises(DataError, match="(?i)read.?only"):
        database("WITH one AS (SELECT 1) DELETE FROM trips RETURNING n")
    assert database("SELECT * FROM trips").rows == {"all": 3}


@only("sqlite")
@pytest.mark.parametrize(
    ("first", "late", "expected"),
    [
        ("1", "2.5", [[1.0], [2.5]]),
        ("NULL", "'a'", [None, [b"a"]]),
        ("1.23456789012", "'a'", [[b"1.23456789012"], [b"a"]]),
        ("'a'", "x'ff'", [[b"a"], [b"\xff"]]),
    ],
)
def test_sqlite_types_hold_for_all_rows(database, first, late, expected):
    for count in (3, 9000):
        query = f"""WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {count})
            SELECT n, iif(n > 1, {first}, {late}) AS "a b" FROM s ORDER BY n DESC"""
        dataset = database(query)
        assert column(dataset, "n") == [[n] for n in range(count, 0, -1)]
        assert column(dataset, "a b")[-2:] == expected


@pytest.mark.parametrize("database", ["duck", "postgres"], indirect=True)
def test_each_type_becomes_what_its_twin_would(database, tmp_path):
    day, key = datetime.datetime(2024, 1, 31), "0b1f6c1e-5c4d-4d0e-9a57-3f6f1f1f7a10"
    cases = {
        "1.25::numeric(9, 2)": Decimal("1.25"),
        "12::numeric(9, 0)": Decimal(12),
        "9007199254740993::numeric(20, 0)": Decimal(9007199254740993),
        "ARRAY[1.5, 2]::numeric(9, 2)[]": [Decimal("1.50"), Decimal("2.00")],
        "true": True,
        "'ab'::bytea": b"ab",
        "DATE '2024-01-31'": day.date(),
        "TIMESTAMP '2024-01-31'": day,
        "TIMESTAMPTZ '2024-01-31 02:00:00+02'": day,
        "TIME '01:02:03'": datetime.time(1, 2, 3),
        "INTERVAL '1 month 2 days'": pa.MonthDayNano([1, 2, 0]),
        f"'{key}'::uuid": key,
        f"ARRAY['{key}'::uuid]": [key],
        "'[1]'::json": "[1]",
    }
    query = "SELECT " + ", ".join(f"{sql} AS c{at}" for at, sql in enumerate(cases))
    twin = pa.table({f"c{at}": [it] for at, it in enumerate(cases.values())})
    assert rows(database(query)) == rows(headwater.ingest(twin, tmp_path / "twin", **WHOLE))


@only("duck")
def test_duckdb_opens_no_other_file(database, tmp_path):
    (tmp_path / "other.csv").write_text("n\n1\n")
    with pytest.raises(DataError, match="disabled by configuration"):
        database(f"SELECT * FROM read_csv('{tmp_path}/other.csv')")
    with pytest.raises(DataError, match="too late"):
        database("SELECT CASE WHEN range < 900000 THEN range ELSE error('too late') END FROM range(1000000)")
    with pytest.raises(DataError, match="four slashes"):
        headwater.ingest("duckdb:///absent.db", tmp_path / "out", query="SELECT 1")


@only("postgres")
def test_a_lost_connection_publishes_nothing(database, tmp_path):
    ending = "CASE WHEN n = 150000 THEN pg_terminate_backend(pg_backend_pid()) END"
    with pytest.raises(DataError, match="failed"):
        database(f"SELECT n, repeat('x', 50), {ending} FROM generate_series(1, 300000) AS n", max_attempts=2)
    assert not list(tmp_path.glob("out/**/manifest.json"))
    for time in ("'infinity'::date", "'-infinity'::timestamp", "'infinity'::timestamptz"):
        with pytest.raises(DataError, match="'until' holds an infinite time"):
            database(f"SELECT {time} AS until")


@pytest.fixture
def between_attempts(monkeypatch):
    """Takes the place of each wait."""
    monkeypatch.setattr("headwater._util.retries.time", Mock())
    return retries.time.sleep


@only("postgres")
def test_a_query_starts_again_after_a_lost_connection(database, postgres, between_attempts, monkeypatch):
    monkeypatch.setattr("headwater.sources.queries.spool.PART_BYTES", 1)
    between_attempts.side_effect = lambda _: postgres.run("DELETE FROM trips WHERE n > 1")
    ending = "CASE WHEN n = 90000 THEN pg_terminate_backend(pg_backend_pid()) END"
    numbers = "generate_series(1, (SELECT count(*) * 40000 FROM trips)) AS n"
    dataset = database(f"SELECT n, repeat('x', 99) AS text, {ending} AS ending FROM {numbers}")
    assert dataset.to_arrow()["n"].to_pylist() == list(range(1, 40001))
    monkeypatch.setenv("SECRET", "wr0ng")
    with pytest.raises(StorageError, match="authentication failed"):
        database("SELECT 1")
    assert between_attempts.call_count == 1


def test_a_server_that_is_down_is_tried_max_attempts_times(tmp_path, between_attempts):
    with socket.socket() as closed, pytest.raises(StorageError, match="Cannot connect.*refused"):
        closed.bind(("127.0.0.1", 0))
        uri = f"postgresql://ana@127.0.0.1:{closed.getsockname()[1]}/db"
        headwater.ingest(uri, tmp_path, query="SELECT 1", max_attempts=3)
    assert between_attempts.call_count == 2


@pytest.mark.parametrize(
    ("database", "lock"),
    [("sqlite", "sqlite3.connect(path); it.execute('BEGIN EXCLUSIVE')"), ("duck", "duckdb.connect(path)")],
    indirect=["database"],
)
def test_a_file_that_a_writer_has_locked_is_tried_again(database, lock, tmp_path, between_attempts):
    (path,) = tmp_path.glob("*.db")
    code = f"import duckdb, sqlite3; path = {str(path)!r}; it = {lock}; print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=PIPE, stdout=PIPE) as writer:
        writer.stdout.readline()
        between_attempts.side_effect = lambda _: writer.communicate(b"\n")
        assert database("SELECT * FROM trips").rows == {"all": 3}
    assert between_attempts.call_count == 1


@only("postgres")
def test_no_password_is_stored_or_shown(database, postgres, tmp_path, monkeypatch):
    database("SELECT * FROM trips")
    assert not any(b"s3cret" in it.read_bytes() for it in Path(tmp_path).rglob("*") if it.is_file())
    with pytest.raises(StorageError, match="does not support SSL"):
        database("SELECT 1", tls=True)
    monkeypatch.setenv("SECRET", "wr0ng")
    with pytest.raises(StorageError, match="password authentication failed") as error:
        database("SELECT 1")
    assert "wr0ng" not in str(error.value)
    with pytest.raises(UsageError, match="password_env") as error:
        headwater.ingest(postgres.uri.replace("@", ":wr0ng@"), tmp_path, query="SELECT 1")
    assert "wr0ng" not in str(error.value)


@only("postgres")
def test_ctrl_c_cancels_the_query(database, postgres):
    def sleepers():
        return postgres.run("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")

    def interrupt():
        if any(sleepers() == "1" for _ in range(500)):
            os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        database("SELECT 1 AS n FROM pg_sleep(30)")
    assert sleepers() == "0"


@only("sqlite")
def test_the_result_that_a_killed_run_left_is_cleared_by_the_next(database, tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    code = f"""
import os, headwater.engine.run.threads
headwater.engine.run.threads.run = lambda *_: os._exit(9)
headwater.ingest("sqlite:///{next(tmp_path.glob("*.db"))}", "{tmp_path}/killed", query="SELECT * FROM trips")
"""
    assert (
        subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": temporary}).returncode == 9
    )
    assert list(temporary.rglob("*.arrow"))
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    database("SELECT * FROM trips")
    assert not list(temporary.iterdir())
