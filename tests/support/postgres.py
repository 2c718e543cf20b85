"""A real PostgreSQL server, reachable only through a socket in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from coxveil_site.sources.database import Database

PASSWORD = "s3cret p@ss/word%"
PASSWORD_VARIABLE = "COHORT_PASSWORD"


@dataclass(frozen=True)
class Server:
    folder: Path

    @property
    def url(self) -> str:
        return f"postgresql://owner@/postgres?host={self.folder}"

    def database(self, query: str) -> Database:
        return Database(url=self.url, query=query, password_env=PASSWORD_VARIABLE)

    def connect(self) -> psycopg.Connection:
        return psycopg.connect(self.url, password=PASSWORD, autocommit=True)

    def execute(self, statement: str) -> None:
        with self.connect() as connection:
            connection.execute(statement)

    def load(self, table: str, columns: str, csv: bytes) -> None:
        """`csv` has a header."""
        with self.connect() as connection:
            connection.execute(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns})")
            with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(csv)


def programs() -> Path | None:
    """Debian keeps the server's programs off the path."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return None if found is None else Path(found).resolve().parent


@contextmanager
def running() -> Iterator[Server]:
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        if user:
            for path in (folder, folder / "password"):
                shutil.chown(path, user)

        def run(program: str, *arguments: str) -> None:
            command = [f"{programs()}/{program}", "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL, timeout=120)

        run(
            "initdb",
            "-U",
            "owner",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        )
        run("pg_ctl", "start", "-l", "log", "-o", f"-F -h '' -k {folder}")
        try:
            yield Server(folder)
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
