"""A study's layout at the broker, as RabbitMQ definitions. Parties declare nothing that lasts.

A party may write to one exchange, its outbox, whose bindings are its `ROUTES`. They lead to other parties' inbox
exchanges, each feeding a service's durable queue of the same name and any temporary lines that its owner has opened.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from coxveil_core import limits
from coxveil_core.study.study import Card, Role, Roster
from coxveil_core.wire.transport import HOLDERS, ROUTES, SITES

DEAD_LETTERS = "dead-letters"
DELIVERY_LIMIT = 10
BACKLOG_SECONDS = 600
BACKLOG_BYTES = 64 * 2**20

Definitions = dict[str, list[dict[str, Any]]]
_GROUPS: dict[Role, str] = {"site": SITES, "keyholder": HOLDERS}


class Coordinator(NamedTuple):
    """Stands where a party's card would, when the coordinator connects. It only writes to the parties' notices."""

    name: str = "the coordinator"


def virtual_host(roster: Roster) -> str:
    return f"coxveil-{roster.id}"


def outbox(party: Card) -> str:
    return f"from.{party.role}.{party.name}"


def inbox(party: Card) -> str:
    return f"to.{party.role}.{party.name}"


def notices(party: Card) -> str:
    """The queue in which the coordinator's latest word to a party waits, for as long as it takes."""
    return f"notice.{party.role}.{party.name}"


def coordinator_login(roster: Roster) -> str:
    return f"coordinator-of-{roster.id}"


def line_prefix(party: Card) -> str:
    """The start of the name of every temporary queue or exchange that this party may declare."""
    return f"line.{party.name}."


def destinations(roster: Roster, sender: Role) -> dict[str, str]:
    """The exchange behind each address that a sender may use."""
    reachable = ROUTES[sender]
    groups = {address: _group(role) for role, address in _GROUPS.items() if role in reachable}
    return groups | {card.name: inbox(card) for card in roster.parties if card.role in reachable}


def definitions(roster: Roster, users: Mapping[str, str]) -> Definitions:
    """`users` gives each party's login, which is the common name in its certificate."""
    services = [card for card in roster.parties if card.role != "analyst"]
    exchanges = {DEAD_LETTERS: "headers"} | {_group(role): "fanout" for role in _GROUPS}
    bindings = [_binding(inbox(card), inbox(card), "queue") for card in services]
    routes = {role: destinations(roster, role) for role in ROUTES}
    for card in roster.parties:
        exchanges |= {outbox(card): "direct", inbox(card): "fanout"}
        bindings += [_binding(outbox(card), target, "exchange", key) for key, target in routes[card.role].items()]
        if card.role in _GROUPS:
            bindings.append(_binding(_group(card.role), inbox(card), "exchange"))
    # An offline party's expired backlog is no fault, and must not push the poison messages out.
    bindings += [
        _binding(DEAD_LETTERS, DEAD_LETTERS, "queue")
        | {"arguments": {"x-match": "all-with-x", "x-first-death-reason": why}}
        for why in ("rejected", "delivery_limit")
    ]
    queues = [DEAD_LETTERS, *map(inbox, services), *map(notices, roster.parties)]
    logins = [*(users[card.name] for card in roster.parties), coordinator_login(roster)]
    lasting = {"durable": True, "auto_delete": False}
    in_host: Definitions = {
        "permissions": [
            *({"user": users[card.name]} | _permissions(card) for card in roster.parties),
            {"user": coordinator_login(roster), "configure": "^$", "write": r"^amq\.default$", "read": "^$"},
        ],
        "exchanges": [{"name": name, "type": kind, "arguments": {}} | lasting for name, kind in exchanges.items()],
        "queues": [{"name": name, "arguments": {"x-queue-type": "quorum"}} | lasting for name in queues],
        "bindings": bindings,
        "policies": _policies(len(roster.sites)),
    }
    host = virtual_host(roster)
    return {
        "users": [_user(login, connections=-1) for login in logins],
        **{kind: [{"vhost": host} | item for item in items] for kind, items in in_host.items()},
    }


def lockout(roster: Roster, users: list[str]) -> Definitions:
    """Importing definitions deletes nobody, so a former user is overwritten with one who can do nothing."""
    host = virtual_host(roster)
    nothing = {"vhost": host, "configure": "^$", "write": "^$", "read": "^$"}
    return {
        "users": [_user(user, connections=0) for user in users],
        "permissions": [{"user": user} | nothing for user in users],
    }


def _group(role: Role) -> str:
    return f"all.{role}"


def _user(name: str, connections: int) -> dict[str, Any]:
    # With no password hash, only a certificate logs in.
    return {"name": name, "password_hash": "", "tags": [], "limits": {"max-connections": connections}}


def _binding(source: str, destination: str, kind: str, key: str = "") -> dict[str, Any]:
    return {"source": source, "destination": destination, "destination_type": kind, "routing_key": key, "arguments": {}}


def _permissions(party: Card) -> dict[str, str]:
    lines = f"^{re.escape(line_prefix(party))}"
    return {
        "configure": lines,
        "write": f"{lines}|^{re.escape(outbox(party))}$",
        "read": f"{lines}|^{re.escape(inbox(party))}$|^{re.escape(notices(party))}$",
    }


def _policies(sites: int) -> list[dict[str, Any]]:
    """Bounds are policies, because a queue's own arguments could never be amended."""
    backlog = {
        "message-ttl": BACKLOG_SECONDS * 1000,
        "delivery-limit": DELIVERY_LIMIT,
        "dead-letter-exchange": DEAD_LETTERS,
    }
    whole_round = BACKLOG_BYTES + sites * limits.MESSAGE_BYTES
    rules: dict[str, tuple[str, int, Mapping[str, object]]] = {
        "sites": (r"^to\.site\.", BACKLOG_BYTES, backlog),
        "collectors": (r"^to\.(keyholder|aggregator)\.", whole_round, backlog),
        "short-lived": (rf"^(line\.|{DEAD_LETTERS}$)", BACKLOG_BYTES, {}),
        # RabbitMQ 4 would drop a notice at its twentieth delivery, and 3 cannot be told "no limit".
        "notices": (r"^notice\.", BACKLOG_BYTES, {"max-length": 1, "delivery-limit": 2**31 - 1}),
    }
    return [
        {
            "name": name,
            "pattern": pattern,
            "apply-to": "queues",
            "priority": 0,
            "definition": {"max-length-bytes": size, "overflow": "drop-head", **more},
        }
        for name, (pattern, size, more) in rules.items()
    ]
