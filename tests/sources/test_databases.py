"""A query as a site's data, on real PostgreSQL and SQLite."""

import logging
import sqlite3
import threading
import traceback
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from coxveil_core.errors import CoxveilError, DataError, InputError
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from coxveil_site.extract import Extract
from coxveil_site.policy import load_policy
from coxveil_site.sources import Layout, read_table
from coxveil_site.sources.database import Database
from coxveil_site.sources.layout import Source
from tests.support.postgres import PASSWORD, PASSWORD_VARIABLE
from tests.support.sources import save
from tests.support.stage import policy

NA = np.nan
AGE = {"age": Number()}
ROWS = pd.DataFrame({"id": [1, 2, 2, 3], "age": [61.0, 63.0, 62.0, 64.0]})


@pytest.fixture(params=["sqlite", "postgres"])
def asking(request, tmp_path):
    database = save(ROWS, request.param, tmp_path, request)
    return lambda query: structs.replace(database, query=query)


def ages(database):
    return read_table(database, AGE, Layout()).columns["age"].tolist()


def write_policy(folder, data):
    (folder / "policy.yaml").write_text(f"dataset: cohort\nanalysts: all\nbudget: {{epsilon: 1}}\ndata: {data}\n")
    return folder / "policy.yaml"


def printed(failure):
    return "".join(traceback.format_exception(failure.value))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT age FROM cohort WHERE id = 1;\n",
        "-- adults\n/* of\nage */ WITH one AS (SELECT * FROM cohort WHERE id = 1) SELECT age FROM one -- only",
        "SELECT age FROM cohort WHERE id = 1; -- the first\n-- of them\n",
        "SELECT age FROM cohort WHERE id % 3 = 1 AND 'at :noon; ?' LIKE '%:noon%'",
    ],
)
def test_a_query_runs_as_written(asking, query):
    assert ages(asking(query)) == [61]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT age FROM nowhere", "The query on .* failed: .*nowhere"),
        ("SELECT age FROM cohort WHERE id > 9", "returned no rows"),
        ("SELECT id FROM cohort", "has no column 'age'"),
        ("SELECT age, id AS age FROM cohort", "both headed 'age'"),
        ("SELECT CASE id WHEN 3 THEN 'old' ELSE '1' END AS age FROM cohort", "row 4, column 'age': 'old'"),
    ],
)
def test_faults_are_named(asking, query, message):
    with pytest.raises(DataError, match=message):
        ages(asking(query))


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM cohort RETURNING age",
        "WITH gone AS (DELETE FROM cohort RETURNING age) SELECT age FROM gone",
        "SELECT age FROM cohort; COMMIT; DELETE FROM cohort",
        "SELECT 1) AS one; COMMIT; DELETE FROM cohort; SELECT * FROM (SELECT 1 AS age",
    ],
)
def test_a_query_cannot_write(asking, query):
    with pytest.raises(CoxveilError, match=r"failed|must start with SELECT"):
        ages(asking(query))
    assert ages(asking("SELECT age FROM cohort")) == ROWS.age.tolist()


def test_nor_can_a_function_that_it_calls(postgres):
    postgres.execute("CREATE SEQUENCE visits")
    with pytest.raises(DataError, match="read-only transaction"):
        ages(postgres.database("SELECT nextval('visits') AS age"))


@pytest.mark.parametrize("rows", [3, 30_000])
@pytest.mark.parametrize(
    ("fault", "message"), [("1 / (n - n)", "division by zero"), ("pg_terminate_backend(pg_backend_pid())::int", "")]
)
def test_a_failure_after_some_rows_gives_no_extract(postgres, rows, fault, message):
    query = f"SELECT CASE n WHEN {rows} THEN {fault} ELSE 1 END AS age FROM generate_series(1, {2 * rows}) AS n"
    with pytest.raises(DataError, match=f"failed: {message}"):
        ages(postgres.database(query))


def test_an_extract_is_one_snapshot(postgres):
    """At a weaker isolation, a volatile function would see the update that is committed while it waits."""
    postgres.execute("""
        CREATE TABLE cohort AS SELECT 61 AS age;
        CREATE FUNCTION later() RETURNS integer VOLATILE LANGUAGE sql
        AS 'SELECT pg_advisory_xact_lock(1); SELECT age FROM cohort'
    """)
    read = []
    query = postgres.database("SELECT age FROM cohort UNION ALL SELECT later()")
    reader = threading.Thread(target=lambda: read.extend(ages(query)))
    with postgres.connect() as writer:
        writer.execute("SELECT pg_advisory_lock(1)")
        reader.start()
        while reader.is_alive() and not writer.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall():
            reader.join(0.01)
        writer.execute("UPDATE cohort SET age = 99")
    reader.join()
    assert read == [61, 61]


@pytest.mark.parametrize("dictionary", [AGE, {"id": Identifier(), **AGE}])
def test_an_extract_is_pinned_by_its_patients_in_any_order(asking, dictionary):
    def extract(clause):
        return Extract.read(policy(data=asking(f"SELECT * FROM cohort {clause}")), dictionary)

    first = extract("ORDER BY id, age")
    assert first.version == extract("ORDER BY id DESC, age").version != extract("WHERE id < 3").version
    patients = first.table.patient if "id" in dictionary else np.arange(4)
    by_patient = pd.Series(first.table.columns["age"]).groupby(patients).agg(list)
    assert sorted(by_patient) == ([[61], [62, 63], [64]] if "id" in dictionary else [[61], [62], [63], [64]])


def test_the_types_of_postgres(postgres):
    query = r"""
        SELECT * FROM (VALUES
            (90071992547409930001, 0.1::real, 1.540, true, 'a', '2020-01-02'::date, timestamp '2020-02-01 23:00'),
            (90071992547409930002, 'NaN', NULL, false, E'b,"\n', NULL, NULL),
            (90071992547409930002, 1e-5, 12345, NULL, NULL, '2020-03-01', '2020-03-01')
        ) AS rows (id, a, b, died, ward, start, stop)
    """
    dictionary = {"id": Identifier(), "a": Number(), "b": Number(), "died": Event(censored=0, event=1)}
    dictionary |= {"ward": Category(("a", 'b,"')), "time": Time(99.0)}
    layout = Layout(decimal=",", columns={"time": Source(start="start", to="stop", unit="days")})
    database = structs.replace(postgres.database(query), url=postgres.url + "&options=-cDateStyle%3DGerman")
    table = read_table(database, dictionary, layout)
    expected = [[0.1, NA, 1e-5], [1.54, NA, 12345], [1, 0, NA], [0, 1, NA], [30, NA, 0]]
    np.testing.assert_array_equal(list(table.columns.values()), expected)
    assert table.patient.tolist() == [0, 1, 1]


def test_each_value_in_sqlite_has_its_own_type(tmp_path):
    with closing(sqlite3.connect(tmp_path / "north.db")) as connection, connection:
        connection.execute("CREATE TABLE cohort (id, age)")
        rows = [(2**62, 1.54), (2**62 + 1, "62"), ("x", None), (0.5, 63)]
        connection.executemany("INSERT INTO cohort VALUES (?, ?)", rows)
    database = Database(url=f"sqlite:///{tmp_path}/north.db", query="SELECT * FROM cohort")
    table = read_table(database, {"id": Identifier(), **AGE}, Layout())
    np.testing.assert_array_equal([table.patient, table.columns["age"]], [[0, 1, 2, 3], [1.54, 62, NA, 63]])


@pytest.mark.parametrize("url", ["postgresql://owner@/postgres?host={}", "sqlite:///{}/absent.db"])
def test_a_database_that_is_down(tmp_path, url):
    with pytest.raises(InputError, match=r"Cannot connect to .*Check that the database is running"):
        ages(Database(url=url.format(tmp_path), query="SELECT 1"))
    assert not list(tmp_path.iterdir())


def test_a_missing_driver_is_named():
    with pytest.raises(InputError, match="There is no driver for nosuch"):
        ages(Database(url="nosuch:///cohort", query="SELECT 1"))


def test_a_policy_finds_its_files_beside_it(tmp_path, postgres, request):
    (tmp_path / "password").write_text(PASSWORD + "\r\n")
    (tmp_path / "cohort.sql").write_text("SELECT 61 AS age", encoding="utf-8-sig")
    path = write_policy(tmp_path, f"{{url: '{postgres.url}', query_file: cohort.sql, password_file: password}}")
    assert ages(load_policy(path).data) == [61]
    (folder := tmp_path / "50% of #1").mkdir()
    save(ROWS, "sqlite", folder, request)
    path = write_policy(folder, "{url: 'sqlite:///north.sqlite', query: SELECT age FROM cohort}")
    assert ages(load_policy(path).data) == ROWS.age.tolist()


@pytest.mark.parametrize(
    "data",
    [
        "{url: 'postgresql://owner:hunter2@/cohort', query: SELECT 1}",
        "{url: 'postgresql://owner@/cohort?password=hunter2', query: SELECT 1}",
        "{url: 'mssql+pyodbc:///?odbc_connect=DSN%3Dcdm%3BPWD%3Dhunter2', query: SELECT 1}",
        "{url: 'postgresql://owner:hunter2/cohort', query: SELECT 1}",
        "{url: 'user=owner password=hunter2', query: SELECT 1}",
        "{url: 'postgresql:///cohort', query: SELECT 1, password: hunter2}",
        "postgresql://owner:hunter2@/cohort",
    ],
)
def test_a_password_in_the_policy_is_refused_and_not_repeated(tmp_path, data):
    with pytest.raises(InputError, match=r"policy\.yaml, line 4|password_file") as failure:
        load_policy(write_policy(tmp_path, data))
    assert "hunter2" not in printed(failure)


@pytest.mark.parametrize("fault", ["password", "query", "option", "variable"])
def test_the_password_is_in_no_error_or_log(postgres, monkeypatch, caplog, fault):
    for name in ("", "sqlalchemy", "psycopg"):
        caplog.set_level(logging.DEBUG, name)
    database = postgres.database(f"SELECT '{PASSWORD}'::integer" if fault == "query" else "SELECT 1 AS age")
    if fault == "password":
        monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD + "x")
    elif fault == "variable":
        monkeypatch.delenv(PASSWORD_VARIABLE)
    elif fault == "option":
        database = structs.replace(database, url=database.url + "&nonsense=1")
    with pytest.raises(CoxveilError, match=r"authentication|invalid input|nonsense|not set") as failure:
        ages(database)
    assert "s3cret" not in printed(failure) + caplog.text + repr(structs.replace(database, query=""))
