"""An export is JSON lines: a signed cover, and then the records exactly as their party signed them."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from coxveil_core.crypto.identity import Identity, digest
from coxveil_core.errors import InputError, RefusalError
from coxveil_core.study.study import Card
from coxveil_core.wire.records import Record, read_record, sign_record


class Cover(Record, frozen=True, kw_only=True):
    """`content` digests all the lines that follow, so that cutting the file short shows.

    A key holder's export has `records` decryptions, of the study with the id `study`, and then the sites' receipts.
    """

    purpose: ClassVar[str] = "export"
    format: int = 1
    card: Card
    study: str = ""
    time: float
    records: int
    content: str


@dataclass(frozen=True)
class Export:
    source: str
    cover: Cover
    lines: list[str]

    @property
    def whole(self) -> bool:
        return _content(self.lines) == self.cover.content


def export_text(identity: Identity, records: Iterable[str], receipts: Iterable[str] = (), study: str = "") -> str:
    lines = list(records)
    count = len(lines)
    lines += receipts
    cover = Cover(card=identity.card, study=study, time=time.time(), records=count, content=_content(lines))
    return "".join(f"{line}\n" for line in (sign_record(identity, cover), *lines))


def read_exports(path: Path) -> list[Export]:
    """A file may hold several exports, one after another."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text, so it is not an export as Coxveil wrote it.") from error
    exports: list[Export] = []
    for line in filter(None, map(str.strip, text.split("\n"))):
        if (cover := _cover(line, path)) is not None:
            exports.append(Export(str(path), cover, []))
        elif exports:
            exports[-1].lines.append(line)
        else:
            break
    if not exports:
        raise InputError(f"{path} does not start with a signed cover. Make it with `coxveil audit export`.")
    return exports


def _cover(line: str, path: Path) -> Cover | None:
    try:
        cover, _ = read_record(line, Cover, None)
    except RefusalError:
        return None
    if cover.format != 1:
        raise InputError(f"{path} has format {cover.format}, and this version reads 1. Upgrade Coxveil.")
    try:
        return read_record(line, Cover, cover.card)[0]
    except RefusalError as error:
        raise InputError(f"The cover of {path} was edited: {error}") from error


def _content(lines: list[str]) -> str:
    return digest("export-content", *(line.encode() for line in lines)).hex()
