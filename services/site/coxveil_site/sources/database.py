"""Where a site's rows are when they are in a database: a URL, a query, and the place of the password."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field, structs

from coxveil_core.errors import InputError
from coxveil_core.study.documents import load_yaml
from coxveil_site.sources.layout import Layout

if TYPE_CHECKING:
    from sqlalchemy import URL

# ODBC nests a whole connection string in one parameter, so values are searched as well as names.
_SECRET = re.compile(r"(password|passwd|pwd|secret|token)\s*=", re.IGNORECASE)
# A path has lost one of the URL's two slashes.
_URL = re.compile(r"[a-z][a-z0-9+_]+:/", re.IGNORECASE)
_COMMENT = re.compile(r"--.*|(?s:/\*.*?\*/)")
_SELECT = re.compile(r"[\s(]*(select|with)\b", re.IGNORECASE)
_LAST_SEMICOLON = re.compile(r";\s*(--.*(\n\s*|\Z))*\Z")


class Database(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """It never holds the password, so it is safe to print."""

    url: str
    query: str | None = None
    query_file: str | None = None
    password_file: str | None = None
    password_env: str | None = None

    def __post_init__(self) -> None:
        url = self.address
        if url.password is not None or any(_SECRET.search(f"{key}={value}") for key, value in url.query.items()):
            raise ValueError("the `url` holds a password. Take it out, and give `password_file` or `password_env`")
        if (self.query is None) == (self.query_file is None):
            raise ValueError("give either `query` or `query_file`")
        if self.password_file is not None and self.password_env is not None:
            raise ValueError("give only one of `password_file` and `password_env`")

    def __str__(self) -> str:
        return f"The query on {self.name}"

    @property
    def address(self) -> "URL":
        from sqlalchemy import make_url
        from sqlalchemy.exc import ArgumentError

        try:
            return make_url(self.url)
        except (ArgumentError, ValueError):
            # The parser's message quotes the text, which may hold a password.
            raise ValueError("the `url` must look like postgresql://user@host:5432/database") from None

    @property
    def name(self) -> str:
        return self.address.set(query={}).render_as_string()

    def statement(self) -> str:
        """Without a closing semicolon, so that it can stand inside another statement."""
        text = self.query if self.query_file is None else _read(self.query_file, "query_file")
        if text is None or not _SELECT.match(_COMMENT.sub(" ", text)):
            # Some databases commit DROP and its like even in a read-only transaction.
            raise InputError(f"{self} must start with SELECT or WITH.")
        return _LAST_SEMICOLON.sub("", text)

    def password(self) -> str | None:
        if self.password_file is not None:
            return _read(self.password_file, "password_file").rstrip("\r\n")
        if self.password_env is not None and self.password_env not in os.environ:
            # Unnamed, in case the password itself was written there.
            raise InputError(f"The variable that `password_env` names for {self.name} is not set. Set it.")
        return None if self.password_env is None else os.environ[self.password_env]


class _Described(Struct, frozen=True):
    """The part of a policy that says where the rows are."""

    data: str | Database
    layout: Layout = field(default_factory=Layout)


def resolve_data(data: str | Database, folder: Path) -> str | Database:
    """A policy's `data`, with paths that hold from any working directory. `folder` is the policy's."""

    def resolve(path: str) -> str:
        return str(folder.absolute() / Path(path).expanduser())

    if isinstance(data, str):
        refuse_url(data)
        return resolve(data)
    url = data.address
    if url.get_backend_name() == "sqlite" and url.database:
        data = structs.replace(data, url=url.set(database=resolve(url.database)).render_as_string())
    files = {key: resolve(path) for key in ("query_file", "password_file") if (path := getattr(data, key))}
    return structs.replace(data, **files)


def locate_data(path: Path) -> tuple[Path | Database, Layout | None]:
    """What a command's argument stands for: itself, or the `data` and `layout` of a policy or other YAML file."""
    refuse_url(str(path))
    if path.suffix.lower() not in (".yaml", ".yml"):
        return path, None
    described = load_yaml(path, _Described)
    data = resolve_data(described.data, path.parent)
    return Path(data) if isinstance(data, str) else data, described.layout


def refuse_url(path: str) -> None:
    """Before a message about a missing file can quote a URL and its password."""
    if _URL.match(path):
        raise InputError(
            "A URL cannot stand for a data file. For a database, write `data: {url: ..., query: ...}` in the policy or "
            "in a YAML file of its own, and give the password as `password_file` or `password_env`."
        )


def _read(path: str, key: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read the `{key}` {path}: {error.strerror}. Check its path and permissions.") from None
    except UnicodeError:
        raise InputError(f"The `{key}` {path} is not UTF-8 text. Save it as UTF-8.") from None
