"""The folder that configures RabbitMQ for all of a coordinator's studies."""

import gzip
import json
import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from coxveil.operator.enrolment.record import Record
from coxveil.party.files import copy_file, write_public
from coxveil_core import limits
from coxveil_core.study.study import Card
from coxveil_core.wire import topology

MOUNT = Path("/etc/coxveil/broker")
_USERS_AT_ONCE = 200

_APPLY = """\
#!/bin/sh
# Brings a running broker into line with this folder. Run it where rabbitmqctl works; running it twice is harmless.
set -eu
definitions=$(dirname "$0")/definitions.json
if [ -f "$definitions.gz" ]; then
  unpacked=$(mktemp)
  trap 'rm -f "$unpacked"' EXIT
  gzip -dc "$definitions.gz" >"$unpacked"
  definitions=$unpacked
fi
rabbitmqctl -q import_definitions "$definitions"
# New connections to any node then get a renewed tls.crt.
rabbitmqctl -q eval 'rpc:multicall(ssl, clear_pem_cache, []).' >/dev/null

# What `rabbitmqctl delete_user` does, without its second of start-up for each of up to a thousand users.
delete_users() {
  rabbitmqctl -q eval "[rabbit_auth_backend_internal:delete_user(list_to_binary(User), <<\\"apply.sh\\">>)
    || User <- string:lexemes(\\"$*\\", \\" \\")]." >/dev/null
}

delete_queues() {
  host=$1
  shift
  queues=$(rabbitmqctl -q list_queues -p "$host" name)
  for queue; do
    if echo "$queues" | grep -qxF "$queue"; then rabbitmqctl -q delete_queue -p "$host" "$queue"; fi
  done
}

# An import deletes nothing and leaves connections open. Deleting a user closes them.
"""


def write_broker_files(folder: Path, records: Sequence[Record], port: int) -> None:
    write_public(folder / "rabbitmq.conf", configuration(MOUNT, str(port)))
    write_public(folder / "enabled_plugins", "[rabbitmq_auth_mechanism_ssl,rabbitmq_prometheus].\n")
    write_public(folder / "definitions.json", json.dumps(_definitions(records), separators=(",", ":")) + "\n")
    write_public(folder / "apply.sh", _APPLY + "".join(f"{line}\n" for record in records for line in _removals(record)))
    _pack_for_kubernetes(folder)


def configuration(folder: Path, listener: str) -> str:
    """`folder` is where the broker sees these files."""
    return f"""\
listeners.tcp = none
listeners.ssl.default = {listener}
ssl_options.cacertfile = {folder}/ca.crt
ssl_options.certfile = {folder}/tls.crt
ssl_options.keyfile = {folder}/tls.key
ssl_options.versions.1 = tlsv1.3
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
auth_mechanisms.1 = EXTERNAL
ssl_cert_login_from = common_name
load_definitions = {folder}/definitions.json
max_message_size = {limits.MESSAGE_BYTES}
# A site acknowledges a request only once it has computed the answer.
consumer_timeout = {limits.JOB_SECONDS * 1000}
"""


def _pack_for_kubernetes(folder: Path) -> None:
    """A Secret holds 1 MiB, and the definitions take 3 kB for each site until they are compressed."""
    packed = folder / "kubernetes"
    for name in ("rabbitmq.conf", "enabled_plugins", "apply.sh", "ca.crt", "tls.crt", "tls.key"):
        copy_file(folder / name, packed / name)
    write_public(packed / "definitions.json.gz", gzip.compress((folder / "definitions.json").read_bytes(), mtime=0))


def _definitions(records: Sequence[Record]) -> topology.Definitions:
    merged: topology.Definitions = defaultdict(list)
    for record in records:
        roster = record.study.roster
        parts = [topology.lockout(roster, record.barred_logins)]
        if not roster.closed:
            parts.append(topology.definitions(roster, record.logins))
        merged["vhosts"].append({"name": topology.virtual_host(roster)})
        for part in parts:
            for kind, items in part.items():
                merged[kind] += items
    return merged


def _removals(record: Record) -> list[str]:
    roster = record.study.roster
    host = topology.virtual_host(roster)
    logins = list(dict.fromkeys(record.barred_logins))
    batches = (logins[start : start + _USERS_AT_ONCE] for start in range(0, len(logins), _USERS_AT_ONCE))
    lines = [shlex.join(["delete_users", *batch]) for batch in batches]
    if roster.closed:
        return [*lines, f"rabbitmqctl -q delete_vhost {host}"]
    admitted = [*roster.parties, *(former.card for former in record.former if former.lingers)]
    if unused := sorted(_queues([former.card for former in record.former]) - _queues(admitted)):
        lines.append(shlex.join(["delete_queues", host, *unused]))
    return lines


def _queues(parties: Sequence[Card]) -> set[str]:
    return {*map(topology.notices, parties), *(topology.inbox(card) for card in parties if card.role != "analyst")}
