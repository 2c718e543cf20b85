"""`coxveil doctor` for a key holder: does it have its shares, and if not, did it ever?"""

import time
from contextlib import closing, suppress

from coxveil.party.home import Home
from coxveil_core.crypto.scheme import SCHEMES, SchemeName
from coxveil_core.errors import RefusalError
from coxveil_core.study.study import Study
from coxveil_core.wire import envelope
from coxveil_core.wire.messages import Dealt
from coxveil_core.wire.transport import HOLDERS
from coxveil_keyholder.keyring import KeyState, stored_state
from coxveil_keyholder.store import KeyStore


def key_states(home: Home, study: Study) -> dict[SchemeName, KeyState | None]:
    if not home.store_path(study).exists():
        return dict.fromkeys(SCHEMES)
    with closing(KeyStore(home.store_path(study))) as store:
        return {scheme: stored_state(store, study.roster, scheme) for scheme in SCHEMES}


def others_recall_lost_keys(home: Home, study: Study, wait: float) -> bool:
    """An empty store looks like a new one. Only the other key holders know whether this one has dealt before."""
    deadline, others = time.monotonic() + wait, set(study.roster.holders) - {home.identity.name}
    with closing(home.mailbox(study)) as mailbox:
        for scheme in SCHEMES:
            mailbox.send(HOLDERS, envelope.sign(home.identity, study, Dealt(scheme, b"")))
        while (data := mailbox.receive(deadline - time.monotonic())) is not None:
            with suppress(RefusalError):
                signed = envelope.verify(data, study, Dealt)
                if signed.sender.name in others and (recalled := signed.message.commitment):
                    # Read only now, since the service may have dealt meanwhile.
                    state = key_states(home, study)[signed.message.scheme]
                    if state is None or state.commitments[home.identity.name] != recalled:
                        return True
    return False
