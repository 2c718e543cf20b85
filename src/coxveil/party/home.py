"""A party's home: a flat folder that a service only reads, beside a state folder that it writes."""

import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from coxveil.party import certificates
from coxveil.party.address import parse_nodes
from coxveil.party.amendment_folder import AmendmentFolder
from coxveil.party.documents import Application, Membership, read_any_study
from coxveil.party.files import to_yaml, write_public, write_secret
from coxveil_core.crypto.identity import Identity
from coxveil_core.errors import InputError
from coxveil_core.study.documents import load_yaml
from coxveil_core.study.study import PARTY_NAME, Name, Role, Study

if TYPE_CHECKING:
    from coxveil.analyst.client import Analyst
    from coxveil_core.wire.amqp_session import Endpoint
    from coxveil_core.wire.transport import Mailbox

DEFAULT_HOME = "~/.coxveil"
Choice = Study | str | Path | None
"""A study, its name, its id or its file. None means the party's only study."""


class _Secret(Struct, forbid_unknown_fields=True, kw_only=True):
    format: int = 1
    name: Name
    role: Role
    seed: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Home:
    def __init__(self, path: str | Path, state: str | Path | None = None) -> None:
        self.path = Path(path).expanduser()
        self.state = Path(state).expanduser() if state else self.path / "state"
        self.identity_path = self.path / "identity.yaml"
        self.key_path = self.path / "tls.key"
        self.card_path = self.path / "card.yaml"
        self.policy_path = self.path / "policy.yaml"

    @classmethod
    def default(cls) -> "Home":
        return cls(os.environ.get("COXVEIL_HOME") or DEFAULT_HOME, os.environ.get("COXVEIL_STATE"))

    def create(self, name: str, role: Role) -> None:
        if not re.match(PARTY_NAME, name):
            raise InputError(f"{name[:80]!r} cannot name a party. Use up to 63 lower-case letters, digits and hyphens.")
        if self.identity_path.exists() or self.key_path.exists():
            raise InputError(f"{self.path} already holds an identity, which is never overwritten. Use another --home.")
        identity = Identity(name, role)
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        secret = _Secret(name=name, role=role, seed=identity.seed.hex())
        write_secret(self.identity_path, to_yaml(secret, "Secret. Back it up, and send it to nobody."))
        write_secret(self.key_path, certificates.new_key())
        application = Application.signed(identity, certificates.new_request(name, certificates.read_key(self.key_path)))
        write_public(self.card_path, to_yaml(application, "Public. Send it to the study's coordinator."))

    @cached_property
    def identity(self) -> Identity:
        if not self.identity_path.exists():
            raise InputError(
                f"{self.path} holds no identity. Name a party's home with --home or COXVEIL_HOME, "
                "or create one with `coxveil party init`."
            )
        secret = load_yaml(self.identity_path, _Secret)
        return Identity(secret.name, secret.role, bytes.fromhex(secret.seed))

    def require_role(self, role: Role) -> None:
        if self.identity.role != role:
            raise InputError(
                f"{self.path} is the home of {self.identity.name}, whose role is {self.identity.role}, not {role}. "
                "Name another with --home or COXVEIL_HOME."
            )

    @property
    def ledger_path(self) -> Path:
        return self.state / f"{self.identity.name}.ledger.sqlite"

    def store_path(self, study: Choice = None) -> Path:
        """A key holder's key store or the aggregator's job store, which lasts through amendments."""
        chosen = study if isinstance(study, Study) and study.federation else self.membership(study).study
        return self.state / f"{self.identity.name}.{chosen.roster.id}.sqlite"

    def make_state(self) -> None:
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)

    def memberships(self) -> list[Membership]:
        """Closed studies, and those that the party has left, are included."""
        return [self.amendments(filed.study).in_force(filed) for filed in self._filed()]

    def amendments(self, study: Study) -> AmendmentFolder:
        return AmendmentFolder(self.state / f"{self.identity.name}.{study.roster.id}.amendments", self.identity.card)

    def upcoming(self, membership: Membership) -> list[Membership]:
        """The later revisions that the party has approved, which wait for the other parties. Oldest first."""
        approved, revision = self.amendments(membership.study).approved(), membership.study.roster.revision
        return [later for later in approved if membership.active and later.study.roster.revision > revision]

    def revisions(self, membership: Membership) -> list[Study]:
        """Every revision of the study that the party has approved, oldest first."""
        paths = self._revision_path(membership).parent.glob("*.yaml")
        approved = [self._approved(path, self._revision_path) for path in paths]
        approved += [*self.amendments(membership.study).approved(), *self._filed()]
        roster = membership.study.roster
        studies = {each.study.roster.revision: each.study for each in approved if each.study.roster.id == roster.id}
        return [*(studies[revision] for revision in sorted(studies) if revision < roster.revision), membership.study]

    def membership(self, study: Choice = None) -> Membership:
        everything = self.memberships()
        if isinstance(study, str) and (named := [m for m in everything if study in (m.study.name, m.study.roster.id)]):
            matches = named
        elif isinstance(study, str) and not Path(study).is_file():
            matches = []
        elif study is not None:
            matches = _matching(everything, study if isinstance(study, Study) else read_any_study(Path(study)))
        else:
            matches = everything
        matches = [membership for membership in matches if membership.active] or matches
        if len(matches) == 1:
            return matches[0]
        name = self.identity.name
        if not everything:
            raise InputError(f"{name} has joined no study. Approve an invitation with `coxveil party approve`.")
        known = ", ".join(f"{m.study.name} ({m.study.roster.id})" for m in matches or everything)
        problem = "is in several studies" if matches else "is in no such study"
        raise InputError(f"{name} {problem}. Give --study one of these names or ids: {known}.")

    def save(self, membership: Membership) -> None:
        """The revision that it replaces is kept, since only that names the parties who have since been removed."""
        path = self._membership_path(membership)
        if path.exists() and (old := load_yaml(path, Membership)).study.fingerprint != membership.study.fingerprint:
            write_public(self._revision_path(old), to_yaml(old, "An earlier revision, kept for audits."))
        write_public(path, to_yaml(membership, f"What {self.identity.name} approved. An edit voids it."))

    def endpoint(self, membership: Membership) -> "Endpoint":
        from coxveil_core.wire.amqp_session import Endpoint

        study, invitation = membership.study, membership.invitation
        if not membership.active:
            ending = "is closed" if study.roster.closed else f"no longer includes {self.identity.name}, who left it"
            raise InputError(f"The study {study.name} {ending}.")
        nodes = parse_nodes(os.environ.get("COXVEIL_BROKER") or invitation.broker)
        tls = certificates.client_context(invitation.certificate, invitation.authority, self.key_path)
        return Endpoint.among(nodes, tls, study.roster, self.identity.card)

    def mailbox(self, study: Choice = None) -> "Mailbox":
        from coxveil_core.wire.amqp import AmqpMailbox

        return AmqpMailbox(self.endpoint(self.membership(study)))

    def analyst(self, study: Choice = None) -> "Analyst":
        from coxveil.analyst.amended import EnrolledAnalyst

        self.require_role("analyst")
        chosen = self.membership(study).study
        return EnrolledAnalyst(self, chosen, self.mailbox(chosen))

    def _filed(self) -> list[Membership]:
        paths = sorted(self.path.glob(f"study-{'[0-9a-f]' * 32}.yaml"))
        return [self._approved(path, self._membership_path) for path in paths]

    def _approved(self, path: Path, proper_path: Callable[[Membership], Path]) -> Membership:
        membership = load_yaml(path, Membership)
        if not membership.approved_by(self.identity.card) or path != proper_path(membership):
            raise InputError(
                f"{path} is not as {self.identity.name} approved it. Restore it from a backup, "
                "or delete it and approve the latest invitation."
            )
        return membership

    def _revision_path(self, membership: Membership) -> Path:
        # In a folder, which a Kubernetes Secret of the home leaves out: a service needs none of them.
        roster = membership.study.roster
        return self.path / "revisions" / roster.id / f"revision-{roster.revision}.yaml"

    def _membership_path(self, membership: Membership) -> Path:
        return self.path / f"study-{membership.study.roster.id}.yaml"


def _matching(memberships: list[Membership], wanted: Study) -> list[Membership]:
    """A draft has only a name to go by. An assembled study must be the very revision that was approved."""
    if wanted.federation is None:
        return [membership for membership in memberships if membership.study.name == wanted.name]
    matches = [membership for membership in memberships if membership.study.roster.id == wanted.roster.id]
    if matches and matches[0].study.fingerprint != wanted.fingerprint:
        raise InputError(
            f"This file of {wanted.name} (revision {wanted.roster.revision}) differs from the one that was approved "
            f"(revision {matches[0].study.roster.revision}). Give --study its name, or approve the newer invitation."
        )
    return matches
