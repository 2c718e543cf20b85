"""Binding names to keys. A policy trusts analysts and selectors by name, and any coordinator can reuse a name."""

from coxveil_core.study.study import Card, Role, Study
from coxveil_core.wire.records import Release
from coxveil_site.ledger import Ledger
from coxveil_site.policy import Policy

_DISPUTED = ""
_NOUNS: dict[Role, str] = {"analyst": "analyst", "keyholder": "selector"}


class PartyKeys:
    def __init__(self, ledger: Ledger, policy: Policy) -> None:
        self._ledger, self._policy = ledger, policy

    def objection(self, party: Card) -> str:
        """Why this analyst or selector may not act under its name, or nothing."""
        name, key, noun = party.name, party.signing_key, _NOUNS[party.role]
        if key in (keys := self._keys(party.role, name)):
            return ""
        known = f"knows the {noun} {name} by another key" if keys else f"cannot tell which key is the {noun} {name}'s"
        return (
            f"It {known}. Once {name} has confirmed this one, its operator can put "
            f'`{noun}_keys: {{{name}: "{key}"}}` in the policy.'
        )

    def selector(self, study: Study) -> Card | None:
        """The study's, if the policy trusts it under that name and key."""
        name = study.roster.selector
        if name is None or name not in self._policy.selectors or self.objection(study.roster.cards[name]):
            return None
        return study.roster.cards[name]

    def record(self, party: Card) -> None:
        keys = self._keys(party.role, party.name)
        if keys and self._ledger.bound_key(party.role, party.name) not in keys:
            self._ledger.bind_key(party.role, party.name, keys[0])

    def record_all(self) -> None:
        """Every key holder is bound, since a later study or policy can make any of them a selector."""
        for card in {card for study in self._ledger.approved() for card in study.roster.parties if card.role in _NOUNS}:
            self.record(card)

    def recover(self, lost: Release) -> None:
        """Take on the keys in a receipt that the ledger had lost. Call this before raising the analyst's spending."""
        if lost.analyst_key:
            self._restore("analyst", lost.analyst, lost.analyst_key)
        elif lost.analyst not in self._ledger.analysts():
            self._ledger.bind_key("analyst", lost.analyst, None)  # it was bound in the belief that the name was new
        if lost.selector_key:
            self._restore("keyholder", lost.selector, lost.selector_key)

    def _restore(self, role: Role, name: str, key: str) -> None:
        self._ledger.bind_key(role, name, key if self._ledger.bound_key(role, name) in (None, key) else _DISPUTED)

    def _keys(self, role: Role, name: str) -> tuple[str, ...]:
        stated = (self._policy.analyst_keys if role == "analyst" else self._policy.selector_keys).get(name)
        if stated is not None:
            return (stated,) if isinstance(stated, str) else stated
        if (bound := self._ledger.bound_key(role, name)) is not None:
            return () if bound == _DISPUTED else (bound,)
        studies = [study for study in self._ledger.approved() if name in study.roster.names(role)]
        if role == "analyst" and name in self._ledger.analysts():
            # It spent before keys were recorded. Only the fingerprint of a revision that it used proves a key.
            used = [release for release in self._ledger.known_releases() if release.analyst == name]
            fingerprints = {release.fingerprint for release in used if release.study == used[0].study}
            studies = [study for study in studies if study.fingerprint in fingerprints]
        keys = {study.roster.cards[name].signing_key for study in studies}
        return tuple(keys) if len(keys) == 1 else ()
