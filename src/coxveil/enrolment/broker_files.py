"""The folder that configures RabbitMQ for all of a coordinator's studies."""

import json
import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from coxveil.enrolment.address import AMQPS_PORT
from coxveil.enrolment.files import write_public
from coxveil.enrolment.record import Record
from coxveil_core import limits
from coxveil_core.wire import topology

MOUNT = Path("/etc/coxveil/broker")

_APPLY = """\
#!/bin/sh
# Brings a running broker into line with this folder. Run it where rabbitmqctl works; running it twice is harmless.
set -eu
rabbitmqctl -q import_definitions "$(dirname "$0")/definitions.json"
# New connections then get a renewed tls.crt.
rabbitmqctl -q eval 'ssl:clear_pem_cache().' >/dev/null

delete_queue() {
  queues=$(rabbitmqctl -q list_queues -p "$1" name)
  if echo "$queues" | grep -qxF "$2"; then rabbitmqctl -q delete_queue -p "$1" "$2"; fi
}

# An import deletes nothing and leaves connections open. Deleting a user closes them.
"""


def write_broker_files(folder: Path, records: Sequence[Record]) -> None:
    write_public(folder / "rabbitmq.conf", configuration(MOUNT, str(AMQPS_PORT)))
    write_public(folder / "enabled_plugins", "[rabbitmq_auth_mechanism_ssl,rabbitmq_prometheus].\n")
    write_public(folder / "definitions.json", json.dumps(_definitions(records), separators=(",", ":")) + "\n")
    write_public(folder / "apply.sh", _APPLY + "".join(f"{line}\n" for record in records for line in _removals(record)))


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
    lines = [f"rabbitmqctl -q delete_user {shlex.quote(login)}" for login in record.barred_logins]
    if roster.closed:
        return [*lines, f"rabbitmqctl -q delete_vhost {host}"]
    queues = {topology.inbox(former.card) for former in record.former if former.card.role != "analyst"}
    return lines + [
        f"delete_queue {host} {queue}" for queue in sorted(queues - set(map(topology.inbox, roster.parties)))
    ]
