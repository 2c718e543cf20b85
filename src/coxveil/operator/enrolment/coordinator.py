"""The coordinator's folder: one certificate authority and one broker, for any number of studies.

The coordinator is trusted with access to the broker and nothing else: parties approve each revision themselves.
"""

import os
import re
import secrets
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import UNSET, Struct, structs

from coxveil.operator.enrolment.approval import needs_new_key
from coxveil.operator.enrolment.broker_files import write_broker_files
from coxveil.operator.enrolment.record import Former, Member, Record, login
from coxveil.party import certificates
from coxveil.party.address import AMQPS_PORT, parse_host, parse_nodes
from coxveil.party.documents import Application, Invitation
from coxveil.party.files import to_yaml, write_public, write_secret
from coxveil.party.notices import Notice
from coxveil_core.errors import InputError
from coxveil_core.study.documents import load_yaml
from coxveil_core.study.loading import dump_study
from coxveil_core.study.study import Roster, Study

if TYPE_CHECKING:
    from coxveil_core.wire.amqp_session import Endpoint

CERTIFICATE_DAYS = 365
_FIRST_UNPRIVILEGED_PORT = 1024  # RabbitMQ does not run as root


class Settings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    format: int = 1
    broker: str
    broker_names: tuple[str, ...] = ()
    days: int = CERTIFICATE_DAYS
    listen_port: int = AMQPS_PORT
    apply_with: str = ""


class Coordinator:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.broker_folder = path / "broker"
        self._settings_path = path / "coordinator.yaml"

    @property
    def settings(self) -> Settings:
        if not self._settings_path.exists():
            raise InputError(
                f"{self.path} is not a coordinator's folder. Name one with --coordinator, "
                "or start one with `coxveil study assemble --broker HOST`."
            )
        return load_yaml(self._settings_path, Settings)

    def record(self, name: str | None = None) -> Record:
        records = self._records()
        matches = [record for record in records if name in (None, record.study.name, record.study.roster.id)]
        matches = [record for record in matches if not record.study.roster.closed] or matches
        if len(matches) != 1:
            known = ", ".join(record.study.name for record in records)
            raise InputError(
                f"Give --study one of the names in {self.path}: {known}."
                if records
                else f"{self.path} holds no study. Name the coordinator's folder with --coordinator."
            )
        return matches[0]

    def invitations(self, study: Study) -> Path:
        return self._folder(study) / "invitations"

    def uses_broker(self, address: str) -> bool:
        return self._settings_path.exists() and not set(parse_nodes(address)).isdisjoint(
            parse_nodes(self.settings.broker)
        )

    def remember_command(self, apply_with: str) -> None:
        """The shell command that gives a running broker its folder, and runs apply.sh there."""
        self._write_settings(structs.replace(self.settings, apply_with=apply_with))

    def notices(self, study: Study) -> dict[str, bytes]:
        """Each party's invitation to the latest revision, signed, by the party's name."""
        record, authority = self.record(study.roster.id), self._authority()
        revoked = tuple(former.card.signing_key for former in record.former if former.revoked)
        return {
            name: Notice(invitation, revoked, time.time()).signed(authority)
            for name, invitation in self._invitations(record).items()
        }

    def endpoint(self, study: Study) -> "Endpoint":
        from coxveil_core.wire import topology
        from coxveil_core.wire.amqp_session import Endpoint

        key_path, authority = self.path / "tls.key", self._authority()
        if not key_path.exists():
            write_secret(key_path, certificates.new_key())
        key = certificates.read_key(key_path).public_key()
        certificate = authority.certify_party(topology.coordinator_login(study.roster), key, days=1)
        tls = certificates.client_context(certificate, authority.certificate, key_path)
        nodes = parse_nodes(os.environ.get("COXVEIL_BROKER") or self.settings.broker)
        return Endpoint.among(nodes, tls, study.roster, topology.Coordinator())

    def settle(self, name: str | None) -> Study:
        """Have the broker's files lock out the removed parties that it still admits."""
        record = self.record(name)
        former = tuple(structs.replace(party, lingers=False) for party in record.former)
        return self._save(structs.replace(record, former=former))

    def assemble(
        self,
        draft: Study,
        applications: Sequence[Application],
        *,
        threshold: int = 2,
        selector: str | None = None,
        verifier: str | None = None,
        broker: str | None = None,
        broker_names: Sequence[str] = (),
        days: int | None = None,
        listen_port: int | None = None,
    ) -> Study:
        if (self._folder(draft) / "record.yaml").exists():
            raise InputError(
                f"{self._folder(draft)} already holds a study. Amend it, or give the new one another name."
            )
        roster = _roster(secrets.token_hex(16), applications, threshold=threshold, selector=selector, verifier=verifier)
        for application in applications:
            certificates.requested_key(application.request)
        if not self._settings_path.exists() or broker or broker_names or days or listen_port:
            self.renew(broker, broker_names, days, listen_port)
        members = tuple(self._certify(roster.id, applications))
        return self._save(Record(study_text=dump_study(structs.replace(draft, federation=roster)), members=members))

    def amend(
        self,
        name: str | None,
        *,
        add: Sequence[Application] = (),
        remove: Sequence[str] = (),
        revoke: bool = False,
        draft: Study | None = None,
        rotate: bool = False,
        linger: bool = False,
        **changes: Any,
    ) -> Study:
        """`changes` are fields of the roster. With `revoke`, the removed parties' keys can never return.

        With `linger`, the broker goes on admitting parties that are removed but not revoked, until `settle`.
        """
        record = self.record(name)
        old = record.study.roster
        if old.closed:
            raise InputError(f"The study {record.study.name} is closed. Assemble a new one.")
        if strangers := sorted(set(remove) - set(old.cards)):
            raise InputError(f"The study has no party {strangers[0]!r}. It has {', '.join(old.cards)}.")
        kept = [member for member in record.members if member.application.card.name not in remove]
        former = [
            *record.former,
            *(
                Former(member.application.card, member.login, revoke, lingers=linger and not revoke)
                for member in record.members
                if member not in kept
            ),
        ]
        revoked = {party.card.signing_key for party in former if party.revoked}
        if barred := [application.card.name for application in add if application.card.signing_key in revoked]:
            raise InputError(f"The keys of {barred[0]} were revoked. It needs a new identity: `coxveil party init`.")
        members = (*kept, *self._certify(old.id, add))
        duties = {"selector": old.selector, "verifier": old.verifier}
        duties = {duty: holder for duty, holder in duties.items() if holder not in remove}
        fields = {"threshold": old.threshold} | duties | changes
        roster = _roster(old.id, [member.application for member in members], **fields)
        rotate = rotate or needs_new_key(old, roster)
        roster = structs.replace(roster, revision=old.revision, key_epoch=old.key_epoch + rotate)
        study = structs.replace(record.study, columns=(draft or record.study).columns, federation=roster)
        if study.fingerprint == record.study.fingerprint:
            raise InputError("That would change nothing. See `coxveil study amend --help`.")
        study = structs.replace(study, federation=structs.replace(roster, revision=old.revision + 1))
        logins = {member.login for member in members}
        # A successor of the same name reads the same queue, so the two cannot both be admitted.
        outside = tuple(
            structs.replace(party, lingers=party.lingers and party.card.name not in roster.cards and not roster.closed)
            for party in former
            if party.login not in logins
        )
        self._keep_revision(record)  # a folder of version 0.1.0 has none
        return self._save(Record(study_text=dump_study(study), members=members, former=outside))

    def renew(
        self,
        broker: str | None = None,
        broker_names: Sequence[str] = (),
        days: int | None = None,
        listen_port: int | None = None,
    ) -> list[Study]:
        """Issue the broker's and all parties' certificates afresh, for the keys that they already have."""
        old = Settings(broker=broker) if broker and not self._settings_path.exists() else self.settings
        address, *_ = nodes = parse_nodes(broker or old.broker)
        names = tuple(
            dict.fromkeys((*old.broker_names, *(node.host for node in nodes), *map(parse_host, broker_names)))
        )
        if listen_port is None:
            new_port = not self._settings_path.exists() or address.port != parse_nodes(old.broker)[0].port
            direct = address.port if address.port >= _FIRST_UNPRIVILEGED_PORT else AMQPS_PORT
            listen_port = direct if new_port else old.listen_port
        settings = structs.replace(
            old, broker=",".join(map(str, nodes)), broker_names=names, days=days or old.days, listen_port=listen_port
        )
        if not self._settings_path.exists():
            self._create_keys()
        authority, key = self._authority(), certificates.read_key(self.broker_folder / "tls.key").public_key()
        write_public(self.broker_folder / "ca.crt", authority.certificate)
        write_public(self.broker_folder / "tls.crt", authority.certify_broker(names, key, settings.days))
        self._write_settings(settings)
        renewed = []
        for record in self._records():
            if not record.study.roster.closed:
                members = self._certify(record.study.roster.id, [member.application for member in record.members])
                renewed.append(self._save(structs.replace(record, members=tuple(members))))
        return renewed

    def _write_settings(self, settings: Settings) -> None:
        write_public(self._settings_path, to_yaml(settings, "Change these with `coxveil study renew`."))

    def _invitations(self, record: Record) -> dict[str, Invitation]:
        broker, authority = self.settings.broker, self._authority().certificate
        return {
            member.application.card.name: Invitation(
                study_text=record.study_text, broker=broker, authority=authority, certificate=member.certificate
            )
            for member in record.members
        }

    def _create_keys(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_secret(self.path / "ca.key", certificates.new_key())
        write_secret(self.broker_folder / "tls.key", certificates.new_key())
        authority = certificates.Authority.create(certificates.read_key(self.path / "ca.key"))
        write_public(self.path / "ca.crt", authority.certificate)

    def _authority(self) -> certificates.Authority:
        certificate = (self.path / "ca.crt").read_text(encoding="utf-8")
        return certificates.Authority(certificates.read_key(self.path / "ca.key"), certificate)

    def _certify(self, study_id: str, applications: Sequence[Application]) -> list[Member]:
        authority, days, members = self._authority(), self.settings.days, []
        for application in applications:
            user, key = login(study_id, application), certificates.requested_key(application.request)
            members.append(Member(application, user, authority.certify_party(user, key, days)))
        return members

    def _records(self) -> list[Record]:
        return [load_yaml(path, Record) for path in sorted(self.path.glob("studies/*/record.yaml"))]

    def _folder(self, study: Study) -> Path:
        return self.path / "studies" / (re.sub(r"[\W_]+", "-", study.name.lower())[:60].strip("-") or "study")

    def _keep_revision(self, record: Record) -> None:
        """Only an earlier revision lists a removed party, whose records an audit must still check."""
        path = self._folder(record.study) / "revisions" / f"revision-{record.study.roster.revision}.yaml"
        write_public(path, record.study_text)

    def _save(self, record: Record) -> Study:
        """The record goes first. All else follows from it, so `renew` mends an interrupted save."""
        study = record.study
        write_public(self._folder(study) / "record.yaml", to_yaml(record, "Change this with `coxveil study`."))
        write_public(self._folder(study) / "study.yaml", record.study_text)
        self._keep_revision(record)
        for name, invitation in self._invitations(record).items():
            text = to_yaml(invitation, f"Public. For {name}, who runs `coxveil party approve` on it.")
            write_public(self.invitations(study) / f"{name}.yaml", text)
        for former in record.former:
            if former.card.name not in study.roster.cards:
                (self.invitations(study) / f"{former.card.name}.yaml").unlink(missing_ok=True)
        write_broker_files(self.broker_folder, self._records(), self.settings.listen_port)
        return study


def _roster(study_id: str, applications: Sequence[Application], **fields: Any) -> Roster:
    cards = sorted((application.card for application in applications), key=lambda card: card.name)
    fields["verifier"] = fields.get("verifier") or UNSET
    try:
        return Roster(study_id, tuple(cards), **fields)
    except ValueError as error:
        raise InputError(f"These parties do not make a study: {error}. Add or leave out cards to suit.") from None
