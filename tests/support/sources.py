"""One data frame, saved in each kind of source that a site can read."""

import sqlite3
from contextlib import closing

import pyreadstat

from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_site.sources.database import Database
from tests.support.cox_fits import estimates

_WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xpt": pyreadstat.write_xport,
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
}
KINDS = (*_WRITERS, "sqlite", "postgres")
_SQL_TYPES = {"i": "bigint", "f": "double precision", "b": "boolean", "M": "date", "O": "text"}


def save(frame, kind, folder, request):
    """`request` is pytest's, and starts PostgreSQL only for the kind that needs it."""
    path = folder / f"north.{kind}"
    if kind == "postgres":
        server = request.getfixturevalue("postgres")
        columns = ", ".join(f'"{name}" {_SQL_TYPES[dtype.kind]}' for name, dtype in frame.dtypes.items())
        server.load("cohort", columns, frame.to_csv(index=False, lineterminator="\r\n").encode())
        return server.database("SELECT * FROM cohort")
    if kind == "sqlite":
        with closing(sqlite3.connect(path)) as connection:
            untyped = dict.fromkeys(frame.select_dtypes(object), "BLOB")  # so that each value keeps its type
            frame.to_sql("cohort", connection, index=False, if_exists="replace", dtype=untyped)
        return Database(url=f"sqlite:///{path}", query="SELECT * FROM cohort")
    _WRITERS[kind](frame, path)
    return path


def exact_fit(table, dictionary, formula):
    """The estimates, and their standard errors."""
    return estimates(Rehearsal(COX, CoxOptions(formula), dictionary, {"north": table}).run()[0]).T
