"""Carries the key ceremony for one scheme through restarts and lost messages, and then holds its keys."""

import time

from msgspec import Struct

from coxveil_core.arrays import pack, unpack
from coxveil_core.crypto.ceremony import Ceremony, Deal, Keys, Opening
from coxveil_core.crypto.identity import digest
from coxveil_core.crypto.scheme import SchemeName
from coxveil_core.errors import RefusalError
from coxveil_core.wire.messages import Commit, Reveal
from coxveil_core.wire.party import Party, log
from coxveil_core.wire.transport import HOLDERS
from coxveil_keyholder.store import KeyStore

_ASK_SECONDS = 3.0


class _State(Struct):
    """Saved before anything that rests on it is sent: a holder never deals twice, nor swaps a commitment."""

    deal: Deal
    commitments: dict[str, bytes]
    opening: Opening | None = None
    keys: Keys | None = None


class Keyring:
    def __init__(self, party: Party, store: KeyStore, scheme: SchemeName) -> None:
        self._party, self._store, self._scheme = party, store, scheme
        self._ceremony = Ceremony(party.identity, party.roster, scheme)
        self._openings: dict[str, Opening] = {}
        self._asked = -_ASK_SECONDS
        self._state: _State | None = None
        self.seed = self._ceremony.seed
        self.keys: Keys | None = None
        self.key_digest = b""
        if (saved := store.key_state(self.seed)) is not None:
            self._adopt(unpack(saved, _State))

    @property
    def under_way(self) -> bool:
        return self._state is not None and self.keys is None

    def ask(self) -> None:
        """Start the ceremony, or ask the others again for what is missing."""
        if self.keys is None and time.monotonic() - self._asked >= _ASK_SECONDS:
            self._party.send(HOLDERS, Commit(self._scheme, self._started().commitments[self._party.name], True))
            self._asked = time.monotonic()

    def on_commit(self, holder: str, commit: Commit) -> None:
        state, me = self._started(), self._party.name
        if state.commitments.get(holder, commit.commitment) != commit.commitment:
            raise RefusalError(
                "ceremony", f"{holder} has dealt anew, so it has lost its key store. Rotate the study's key."
            )
        if holder not in state.commitments:
            commitments = state.commitments | {holder: commit.commitment}
            complete = len(commitments) == len(self._party.roster.holders)
            state = _State(
                state.deal, commitments, self._ceremony.reveal(state.deal, commitments) if complete else None
            )
            self._save(state)
            if state.opening is not None:
                self._party.send(HOLDERS, Reveal(self._scheme, state.opening))
        elif commit.asking and state.opening is not None:
            self._party.send(holder, Reveal(self._scheme, state.opening))
        if commit.asking:
            self._party.send(holder, Commit(self._scheme, state.commitments[me], False))
        self.ask()
        self._finish()

    def on_reveal(self, holder: str, reveal: Reveal) -> None:
        if self.keys is None:
            self._openings[holder] = reveal.opening
            self._finish()

    def _finish(self) -> None:
        state, others = self._state, len(self._party.roster.holders) - 1
        if state is None or state.opening is None or state.keys is not None or len(self._openings) < others:
            return
        openings, self._openings = self._openings, {}
        keys = self._ceremony.finish(state.deal, state.commitments, openings)
        self._save(_State(state.deal, state.commitments, state.opening, keys))
        log.info("%s holds its share of the %s key %s", self._party.name, self._scheme, self.key_digest.hex()[:16])

    def _started(self) -> _State:
        if self._state is None:
            deal, me = self._ceremony.deal(), self._party.name
            self._save(_State(deal, {me: self._ceremony.commitment(me, deal.shares)}))
        assert self._state is not None
        return self._state

    def _save(self, state: _State) -> None:
        self._store.save_key_state(self.seed, pack(state))
        self._adopt(state)

    def _adopt(self, state: _State) -> None:
        if state.keys is not None:
            self.key_digest = digest("joint-key", state.keys.joint)
        self._state, self.keys = state, state.keys
