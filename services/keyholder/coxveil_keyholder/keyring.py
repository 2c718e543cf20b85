"""Carries the key ceremony for one scheme through restarts and lost messages, and then holds its keys."""

import time

from msgspec import Struct, structs

from coxveil_core.arrays import pack, unpack
from coxveil_core.crypto.ceremony import Ceremony, Deal, Keys, Opening
from coxveil_core.crypto.identity import digest
from coxveil_core.crypto.scheme import SchemeName
from coxveil_core.crypto.sharing import key_seed
from coxveil_core.errors import RefusalError
from coxveil_core.study.study import Roster
from coxveil_core.wire.messages import Commit, Dealt, Reveal
from coxveil_core.wire.party import Party, log
from coxveil_core.wire.transport import HOLDERS
from coxveil_keyholder.store import KeyStore

_ASK_SECONDS = 3.0
LOST_KEYS = (
    "It has lost its share of the key. Its operator must restore the key store from a backup, "
    "or ask the coordinator to run `coxveil study rotate`."
)


class KeyState(Struct):
    """Saved before anything that rests on it is sent: a holder never deals twice, nor swaps a commitment."""

    deal: Deal
    commitments: dict[str, bytes]
    opening: Opening | None = None
    keys: Keys | None = None
    lost: bool = False
    """Another holder has an earlier commitment from this one, so the ceremony cannot finish."""


def stored_state(store: KeyStore, roster: Roster, scheme: SchemeName) -> KeyState | None:
    saved = store.key_state(key_seed(roster, scheme))
    return None if saved is None else unpack(saved, KeyState)


class Keyring:
    def __init__(self, party: Party, store: KeyStore, scheme: SchemeName) -> None:
        self._party, self._store, self._scheme = party, store, scheme
        self._ceremony = Ceremony(party.identity, party.roster, scheme)
        self._openings: dict[str, Opening] = {}
        self._asked = -_ASK_SECONDS
        self._state: KeyState | None = None
        self.seed = self._ceremony.seed
        self.keys: Keys | None = None
        self.key_digest = b""
        if (saved := stored_state(store, party.roster, scheme)) is not None:
            self._adopt(saved)
        party.watches.append(lambda: LOST_KEYS if self._state is not None and self._state.lost else "")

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
            self._party.send(holder, Dealt(self._scheme, state.commitments[holder]))
            raise RefusalError(
                "ceremony", f"{holder} has dealt anew, so it has lost its key store. Rotate the study's key."
            )
        if holder not in state.commitments:
            commitments = state.commitments | {holder: commit.commitment}
            complete = len(commitments) == len(self._party.roster.holders)
            opening = self._ceremony.reveal(state.deal, commitments) if complete else None
            state = structs.replace(state, commitments=commitments, opening=opening)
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

    def on_dealt(self, holder: str, dealt: Dealt) -> None:
        state, me = self._state, self._party.name
        if state is None or holder == me:
            return
        if not dealt.commitment:
            if holder in state.commitments:
                self._party.send(holder, Dealt(self._scheme, state.commitments[holder]))
        elif state.keys is None and not state.lost and dealt.commitment != state.commitments[me]:
            self._save(structs.replace(state, lost=True))
            log.error("%s cannot serve. %s", me, LOST_KEYS)

    def _finish(self) -> None:
        state, others = self._state, len(self._party.roster.holders) - 1
        if state is None or state.opening is None or state.keys is not None or len(self._openings) < others:
            return
        openings, self._openings = self._openings, {}
        keys = self._ceremony.finish(state.deal, state.commitments, openings)
        self._save(KeyState(state.deal, state.commitments, state.opening, keys))
        log.info("%s holds its share of the %s key %s", self._party.name, self._scheme, self.key_digest.hex()[:16])

    def _started(self) -> KeyState:
        if self._state is None:
            deal, me = self._ceremony.deal(), self._party.name
            self._save(KeyState(deal, {me: self._ceremony.commitment(me, deal.shares)}))
        assert self._state is not None
        return self._state

    def _save(self, state: KeyState) -> None:
        self._store.save_key_state(self.seed, pack(state))
        self._adopt(state)

    def _adopt(self, state: KeyState) -> None:
        if state.keys is not None:
            self.key_digest = digest("joint-key", state.keys.joint)
        self._state, self.keys = state, state.keys
