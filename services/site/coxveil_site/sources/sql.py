"""The result of one query, read on a connection that cannot write."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from sqlalchemy import URL, Connection, NullPool, create_engine
from sqlalchemy.exc import NoSuchModuleError, SQLAlchemyError

from coxveil_core.errors import DataError, InputError
from coxveil_site.sources.cells import Cells
from coxveil_site.sources.database import Database
from coxveil_site.sources.postgres import copy_result
from coxveil_site.sources.sheet import Sheet

_CONNECT_SECONDS = 10
_READ_ONLY = "SET TRANSACTION READ ONLY"
_PREAMBLES = {
    "postgresql": (
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        # Whatever the server's own settings, numbers keep every digit and dates start with the year.
        "SET extra_float_digits = 3",
        "SET DateStyle = ISO",
        "SET client_encoding = UTF8",
    ),
    **dict.fromkeys(("mysql", "mariadb"), ("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",)),
    "sqlite": ("PRAGMA query_only = ON", "BEGIN"),
    # SQL Server has no read-only transaction. Its account must be one that can only read.
    "mssql": ("SET TRANSACTION ISOLATION LEVEL SNAPSHOT",),
}


def read_query(database: Database) -> Sheet:
    """Rows count from 1. They come from one statement in one transaction, which is never committed."""
    statement, password = database.statement(), database.password()
    with _connection(database, password) as connection:
        dbapi = connection.dialect.loaded_dbapi
        try:
            for setting in _PREAMBLES.get(connection.dialect.name, (_READ_ONLY,)):
                connection.exec_driver_sql(setting)
            read = copy_result if connection.dialect.driver == "psycopg" else _fetch_result
            header, columns = read(connection, statement)
        except (SQLAlchemyError, dbapi.Error, dbapi.Warning) as error:
            raise DataError(
                f"{database} failed: {_cause(error, password)}. It must be one SELECT that this account may run."
            ) from None
    if not columns or not len(columns[0]):
        raise DataError(f"{database} returned no rows. Check its conditions.")
    return Sheet(str(database), header, columns, np.arange(len(columns[0])) + 1, mark=".")


@contextmanager
def _connection(database: Database, password: str | None) -> Iterator[Connection]:
    url = _with_defaults(database.address)
    try:
        engine = create_engine(url if password is None else url.set(password=password), poolclass=NullPool)
    except (ImportError, NoSuchModuleError) as error:
        package = "'coxveil[postgres]'" if url.drivername.endswith("+psycopg") else "its SQLAlchemy driver"
        raise InputError(f"There is no driver for {database.name}: {error}. Install {package} with pip.") from None
    except (SQLAlchemyError, ValueError) as error:
        raise InputError(f"Cannot use {database.name}: {_cause(error, password)}. Correct the `url`.") from None
    try:
        connection = engine.connect()
    except (SQLAlchemyError, TypeError) as error:  # A driver takes the URL's options as keyword arguments.
        # Not a DataError, since it tells nothing of the rows and so may be logged.
        raise InputError(
            f"Cannot connect to {database.name}: {_cause(error, password)}. "
            "Check that the database is running, and the `url` and the password."
        ) from None
    try:
        yield connection.execution_options(no_parameters=True)
    finally:
        connection.invalidate()  # Hanging up ends the transaction too, and unlike a rollback works on a lost link.
        connection.close()


def _with_defaults(url: URL) -> URL:
    if url.get_backend_name() == "sqlite" and url.database:
        # Opened in any other way, a file that is not there would be created.
        return url.set(database=Path(url.database).absolute().as_uri(), query={"mode": "ro", "uri": "true"})
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return url.set(drivername="postgresql+psycopg", query={"connect_timeout": str(_CONNECT_SECONDS), **url.query})
    return url


def _fetch_result(connection: Connection, statement: str) -> tuple[list[str], list[Cells]]:
    """Each value keeps its own type, since in SQLite one row's type says nothing of another's."""
    result = connection.exec_driver_sql(statement)
    header = list(result.keys())
    rows = result.fetchall()
    return header, [Cells.from_values(values) for values in zip(*rows, strict=True)]


def _cause(error: Exception, password: str | None) -> str:
    """The driver's own first line. Callers drop the exception, which may hold the connection's settings."""
    text = str(getattr(error, "orig", None) or error)
    text = text.replace(password, "***") if password else text
    return " ".join(text.strip().partition("\n")[0].split()).rstrip(".")
