"""Replicated sharing: the joint secret is a sum of sub-keys, one for each set of t−1 holders, who alone lack it."""

from itertools import combinations

from coxveil_core.arrays import pack
from coxveil_core.crypto.identity import digest
from coxveil_core.crypto.scheme import SchemeName
from coxveil_core.study.study import Roster


def keepers(roster: Roster) -> list[tuple[str, ...]]:
    """The holders of each sub-key."""
    lacking = combinations(roster.holders, roster.threshold - 1)
    return [tuple(holder for holder in roster.holders if holder not in outside) for outside in lacking]


def dealers(roster: Roster) -> list[str]:
    """Who draws each sub-key: one of its keepers, taken in turn."""
    return [names[index % len(names)] for index, names in enumerate(keepers(roster))]


def key_seed(roster: Roster, scheme: SchemeName) -> bytes:
    """Names one joint key and seeds its common polynomial. It hashes every holder's keys, so no one party picks it.

    It leaves out sites and analysts, so the key outlives their joining. Removing a site raises `key_epoch`.
    """
    holders = [roster.cards[name] for name in roster.holders]
    keys = [(card.name, card.signing_key, card.sealing_key) for card in holders]
    return digest("key-seed", pack([roster.id, roster.key_epoch, roster.threshold, scheme, keys]))
