"""How running parties agree on the moment at which an approved revision takes over.

Whatever a party signs under the new fingerprint shows that it has approved. The aggregator moves once it has that from
everyone, and the others follow at its first message under the new fingerprint. So a lost message only delays the move,
and nobody moves to a revision that it has not approved.
"""

import msgspec

from coxveil_core.arrays import unpack
from coxveil_core.errors import RefusalError
from coxveil_core.study.study import Card, Study
from coxveil_core.wire import envelope
from coxveil_core.wire.messages import Message, Presence


def fingerprint_of(data: bytes) -> str:
    """The one that a message claims, unchecked, or nothing."""
    try:
        return unpack(data, envelope.Envelope).fingerprint
    except msgspec.DecodeError:
        return ""


def approver(data: bytes, study: Study) -> Card | None:
    """The party that this message shows to have approved the revision."""
    try:
        signed = envelope.verify(data, study, Message)
    except RefusalError:
        return None
    # A party answers a ping under any fingerprint.
    return None if isinstance(signed.message, Presence) else signed.sender


def proves_switch(data: bytes, study: Study) -> bool:
    return approver(data, study) == study.roster.cards[study.roster.aggregator]


def known_sender(data: bytes, study: Study) -> Card | None:
    """The party of this study that signed a message, under whichever fingerprint."""
    try:
        card = study.roster.cards[unpack(data, envelope.Envelope).sender]
        envelope.verify_earlier(data, card, Message)
    except (msgspec.DecodeError, KeyError, RefusalError):
        return None
    return card


def needed(old: Study, new: Study) -> set[str]:
    """Who must approve besides the aggregator. Nothing stops for want of a new analyst."""
    cards = [card for card in new.roster.parties if card.role != "analyst" or card in old.roster.parties]
    return {card.name for card in cards} - {new.roster.aggregator}
