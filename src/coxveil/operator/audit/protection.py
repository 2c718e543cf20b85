"""What a site will refuse in a study, told to its operator before any job is."""

from contextlib import closing

from coxveil.party.home import Home
from coxveil_core.study.study import Study
from coxveil_site.ledger import Ledger
from coxveil_site.party_keys import PartyKeys
from coxveil_site.policy import Policy, load_policy
from coxveil_site.privacy_unit import ROW, PrivacyUnit

_ROWS_ONLY = (
    "The study has no id column, so ε protects single rows. If no patient has two rows, say so in the policy with "
    "`one_row_per_patient: true`. Otherwise ask the coordinator for an id column before any job runs."
)


def note_studies(ledger: Ledger, home: Home) -> None:
    """Tell the ledger of every study in the home, including those that are no longer served."""
    for membership in home.memberships():
        (ledger.served if membership.active else ledger.former)[membership.study.fingerprint] = membership.study


def objections(home: Home, study: Study) -> tuple[list[str], list[str]]:
    """Why the site would refuse every job of this study, and then warnings. It records nothing."""
    policy = load_policy(home.policy_path).with_declared_layout()
    with closing(_ledger(home, policy)) as ledger:
        note_studies(ledger, home)
        ledger.served[study.fingerprint] = study
        unit, keys = PrivacyUnit(ledger, policy), PartyKeys(ledger, policy)
        refusal = unit.objection(study)
        selectors = [name for name in policy.selectors if name == study.roster.selector]
        warnings = [keys.objection(study.roster.cards[name]) for name in (*study.roster.names("analyst"), *selectors)]
        if not refusal and unit.of(study) == ROW and not policy.one_row_per_patient:
            warnings.append(_ROWS_ONLY)
    return [refusal] if refusal else [], list(filter(None, warnings))


def _ledger(home: Home, policy: Policy) -> Ledger:
    """A study may be approved before the ledger is made, or on another machine. The home's studies still tell."""
    if home.ledger_path.exists():
        return Ledger.open(home.ledger_path, home.identity, policy.dataset, exclusive=False)
    return Ledger.create(None, home.identity, policy.dataset)
