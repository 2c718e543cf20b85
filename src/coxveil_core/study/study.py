"""The study: a data dictionary and, once deployed, its parties."""

import hashlib
import math
from functools import cached_property
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from coxveil_core import limits
from coxveil_core.study.dictionary import Column

Role = Literal["site", "keyholder", "aggregator", "analyst"]
PARTY_NAME = r"\A[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\Z"
Name = Annotated[str, Meta(pattern=PARTY_NAME)]
PublicKey = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Card(Struct, frozen=True, forbid_unknown_fields=True):
    """A party's public keys, in hexadecimal: Ed25519 for signing, and X25519 for sealing and for masks."""

    name: Name
    role: Role
    signing_key: PublicKey
    sealing_key: PublicKey
    masking_key: PublicKey


class Roster(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """`id` stays the same through amendments, each of which raises `revision`. A new `key_epoch` rotates the key."""

    id: Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
    parties: tuple[Card, ...]
    threshold: int = 2
    revision: int = 1
    key_epoch: int = 1
    selector: str | None = None
    closed: bool = False
    verifier: str | UnsetType = UNSET
    """Unset, it is left out of the fingerprint."""

    def __post_init__(self) -> None:
        for field in ("name", "signing_key"):
            if len({getattr(card, field) for card in self.parties}) != len(self.parties):
                raise ValueError(f"two parties share a {field.replace('_', ' ')}")
        if len(self.names("aggregator")) != 1:
            raise ValueError("a study needs exactly one aggregator")
        if not 1 <= len(self.sites) <= limits.SITES:
            raise ValueError(f"a study needs 1 to {limits.SITES} sites")
        holders = len(self.holders)
        if not 2 <= self.threshold <= holders:
            raise ValueError(f"the threshold must lie between 2 and the number of key holders, which is {holders}")
        if math.comb(holders, self.threshold - 1) > limits.SUB_KEYS:
            raise ValueError(f"{self.threshold} of {holders} key holders needs more than {limits.SUB_KEYS} sub-keys")
        if self.selector is not None and self.selector not in self.holders:
            raise ValueError("the selector must be one of the key holders")
        if self.verifier is not UNSET and self.verifier not in self.holders:
            raise ValueError("the verifier must be one of the key holders")

    def names(self, role: Role) -> tuple[str, ...]:
        return tuple(sorted(card.name for card in self.parties if card.role == role))

    @cached_property
    def cards(self) -> dict[str, Card]:
        return {card.name: card for card in self.parties}

    @cached_property
    def sites(self) -> tuple[str, ...]:
        return self.names("site")

    @cached_property
    def holders(self) -> tuple[str, ...]:
        return self.names("keyholder")

    @property
    def witnesses(self) -> int:
        """How many holders vouch for a ledger: any n − t + 1 include one who opened a sum, and any t an honest one."""
        return max(self.threshold, len(self.holders) - self.threshold + 1)

    @property
    def pace(self) -> float:
        """What stretches the pauses between routine messages, so that a large study sends no more than 100 sites do."""
        return max(1.0, len(self.sites) / 100)

    @cached_property
    def aggregator(self) -> str:
        return self.names("aggregator")[0]


class Study(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, omit_defaults=True, dict=True):
    format: int = 1
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    columns: dict[str, Column]
    federation: Roster | None = None

    @property
    def roster(self) -> Roster:
        assert self.federation is not None, "this study has no parties yet"
        return self.federation

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the meaning, so comments and layout do not count. A field added later must omit its default."""
        typed = msgspec.json.decode(msgspec.json.encode(self), type=Study)  # so that a horizon of 25 is one of 25.0
        meaning = msgspec.to_builtins(typed)
        # The order of causes fixes their codes, and sorting the keys below would lose it.
        causes = {name: list(column.get("causes") or ()) for name, column in meaning["columns"].items()}
        return hashlib.sha256(msgspec.json.encode([meaning, causes], order="sorted")).hexdigest()
