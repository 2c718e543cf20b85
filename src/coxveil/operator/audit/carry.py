"""Starting a new identity's ledger from the spending of the site's previous one.

Key holders know a site by its key, so what is not carried over now is never caught by them later.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from coxveil.operator.audit.export import read_exports
from coxveil.operator.audit.protection import note_studies
from coxveil.operator.audit.recall import recover_ledger
from coxveil.party.home import Home
from coxveil_core.errors import InputError, JobError
from coxveil_core.study.study import Card, Study
from coxveil_core.wire.amqp import BrokerError
from coxveil_core.wire.records import Retirement, Standing
from coxveil_site.ledger import Ledger
from coxveil_site.party_keys import PartyKeys
from coxveil_site.policy import Policy
from coxveil_site.privacy_unit import PrivacyUnit
from coxveil_site.repricing import standing


@dataclass(frozen=True)
class Carried:
    standing: Standing
    gaps: list[str]
    """The reasons why more may have been spent."""


def carry_ledger(
    old: Home, new: Home, policy: Policy, exports: Sequence[Path], *, offline: bool, accept_gaps: bool
) -> Carried:
    if new.ledger_path.exists():
        raise InputError(f"A ledger already exists at {new.ledger_path}, and is never replaced.")
    if not old.ledger_path.exists():
        raise InputError(
            f"The old identity has no ledger at {old.ledger_path}. Name its folder with --carry-state. "
            "If the ledger is lost, first run `coxveil ledger recover` on the old home. If it was itself carried "
            "over, carry it again from its predecessor before that, or what was spent earlier is forgotten."
        )
    try:
        recover_ledger(old, policy, exports, offline=offline)
    except (BrokerError, JobError) as error:
        raise InputError(
            f"{error} If the old identity is revoked, give key holders' exports with --from, and add --offline."
        ) from error
    studies = {one.study.roster.id: one.study for home in (new, old) for one in home.memberships()}
    asked = {one.study.roster.id for one in old.memberships() if one.active and not offline}
    with closing(Ledger.open(old.ledger_path, old.identity, policy.dataset)) as previous:
        gaps = [
            *_unknown_studies(previous, studies),
            *_unheard_holders([study for id_, study in studies.items() if id_ not in asked], exports),
            *_earlier_carries(previous, new.identity.card),
        ]
        if gaps and not accept_gaps:
            raise InputError(
                f"Some spending may be missing, so nothing was carried over. {' '.join(gaps)} "
                "If that cannot be mended, and your privacy officer agrees, add --accept-gaps."
            )
        # An old ledger may never have recorded these, and its heir could not work them out.
        note_studies(previous, old)
        PrivacyUnit(previous, policy.with_declared_layout()).record()
        PartyKeys(previous, policy).record_all()
        previous.retire(new.identity.card, policy.budget)
        with closing(Ledger.create(new.ledger_path, new.identity, policy.dataset, previous)) as created:
            return Carried(standing(created, policy), gaps)


def _unknown_studies(previous: Ledger, studies: dict[str, Study]) -> Iterator[str]:
    if unknown := sorted(previous.studies() - set(studies)):
        yield f"The old home lacks {', '.join(f'study-{id_}.yaml' for id_ in unknown)}, so its holders are unknown."
    elif not studies:
        yield "The old home holds no study file, so no key holder was asked."


def _unheard_holders(studies: Sequence[Study], exports: Sequence[Path]) -> Iterator[str]:
    covers = [export.cover for path in exports for export in read_exports(path)]
    for study in studies:
        roster = study.roster
        given = {cover.card for cover in covers if cover.study == roster.id}
        lacking = [name for name in roster.holders if roster.cards[name] not in given]
        if len(roster.holders) - len(lacking) < roster.witnesses:
            yield (
                f"The key holders of {study.name} were not asked, so --from must give the latest exports of "
                f"{roster.witnesses} of them. There is none from {', '.join(lacking)}."
            )


def _earlier_carries(previous: Ledger, heir: Card) -> Iterator[str]:
    retirements = previous.retirements()
    if any(entry.event != Retirement(heir.signing_key) for entry in retirements):
        yield "The old ledger went to another identity, which may have spent more. Carry from that one's home."
    if retirements and not retirements[0].totals.covers(previous.head()[0].totals):
        yield "The old ledger has gained spending since it was first carried over, which a recovery would not add."
