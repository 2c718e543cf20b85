"""What came through the broker for one study, and what the party approved of it.

It lies in the state folder, because a home may be read-only. Notices and approvals are checked whenever they are read.
"""

from pathlib import Path

from coxveil.party import certificates
from coxveil.party.documents import Invitation, Membership
from coxveil.party.files import to_yaml, write_public
from coxveil.party.notices import Notice
from coxveil_core.errors import InputError
from coxveil_core.study.documents import load_yaml
from coxveil_core.study.study import Card, Study


class AmendmentFolder:
    def __init__(self, path: Path, party: Card) -> None:
        self.path, self._party = path, party
        self._notice_path = path / "notice"

    def notice(self, known: Invitation) -> Notice | None:
        """None too for a notice from an authority that the party has since left."""
        try:
            return Notice.verify(self._notice_path.read_bytes(), known)
        except (FileNotFoundError, InputError):
            return None

    def keep_notice(self, data: bytes) -> None:
        write_public(self._notice_path, data)

    def approved(self) -> list[Membership]:
        """Oldest first."""
        memberships = map(self._read, self.path.glob("revision-*.yaml"))
        return sorted(memberships, key=lambda membership: membership.study.roster.revision)

    def approve(self, membership: Membership) -> None:
        text = to_yaml(membership, f"What {self._party.name} approved. An edit voids it.")
        write_public(self._path_of(membership.study), text)

    def adopt(self, study: Study) -> None:
        """Note that the study has moved to this revision."""
        write_public(self._path_of(study).with_suffix(".adopted"), "")

    def in_force(self, filed: Membership) -> Membership:
        """The later of the home's own record and the last revision adopted here. Leaving overrules both."""
        paths = [marker.with_suffix(".yaml") for marker in self.path.glob("revision-*.adopted")]
        last = max(filter(Path.exists, paths), key=lambda path: (len(path.name), path.name), default=None)
        return filed if last is None or filed.left else max(self._read(last), filed, key=_recency)

    def _read(self, path: Path) -> Membership:
        membership = load_yaml(path, Membership)
        study = membership.study
        if not (
            membership.approved_by(self._party) and path == self._path_of(study) and study.roster.id in path.parent.name
        ):
            raise InputError(
                f"{path} is not as {self._party.name} approved it. Delete it, and approve the latest invitation."
            )
        return membership

    def _path_of(self, study: Study) -> Path:
        return self.path / f"revision-{study.roster.revision}.yaml"


def _recency(membership: Membership) -> tuple[int, float]:
    issued, _ = certificates.validity(membership.invitation.certificate)
    return membership.study.roster.revision, issued.timestamp()
