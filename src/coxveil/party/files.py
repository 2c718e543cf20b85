"""Writing enrolment's files, so that a crash leaves no half of one and no secret is ever replaced."""

import os
import secrets
from pathlib import Path

import msgspec
import yaml

from coxveil_core.errors import InputError


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Every invitation holds every party's card, which is too much for the dumper that is written in Python."""


class _Value(str):
    """Always quoted, or a name such as `no` or `1e5` could come back as something else."""


_Dumper.add_representer(
    _Value,
    lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", str(text), "|" if "\n" in text else "'"),
)


def to_yaml(document: msgspec.Struct, comment: str) -> str:
    plain = _marked(msgspec.to_builtins(document))
    return f"# {comment}\n" + yaml.dump(plain, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)


def write_secret(path: Path, text: str) -> None:
    draft = _draft(path, text, 0o600)
    try:
        os.link(draft, path)
    except FileExistsError:
        raise InputError(f"{path} already holds a secret, which is never overwritten. Use another folder.") from None
    finally:
        draft.unlink()


def write_public(path: Path, content: str | bytes) -> None:
    _draft(path, content, 0o644).replace(path)


def copy_file(source: Path, path: Path) -> None:
    """With its mode, so that the copy of a secret is never readable by more users."""
    _draft(path, source.read_bytes(), source.stat().st_mode & 0o777).replace(path)


def _draft(path: Path, content: str | bytes, mode: int) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())
    return draft


def _marked(value: object) -> object:
    if isinstance(value, dict):
        return {key: _marked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_marked(item) for item in value]
    return _Value(value) if isinstance(value, str) else value
