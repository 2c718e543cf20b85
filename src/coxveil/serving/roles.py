"""Building each role's services from a home. A role's package is imported only where that role runs."""

from collections.abc import Callable
from contextlib import ExitStack

from coxveil.enrolment.home import Home
from coxveil_core.study.study import Role, Study
from coxveil_core.wire.party import Party
from coxveil_core.wire.transport import Send

Builder = Callable[[Study, Send], Party]


def builder(home: Home, resources: ExitStack) -> Builder:
    """`resources` closes whatever the home's services share."""
    return _BUILDERS[home.identity.role](home, resources)


def _site(home: Home, resources: ExitStack) -> Builder:
    from coxveil_site.extract import Extract
    from coxveil_site.ledger import Ledger
    from coxveil_site.policy import load_policy
    from coxveil_site.service import Site

    policy = load_policy(home.policy_path)
    ledger = Ledger.open(home.ledger_path, home.identity, policy.dataset)
    resources.callback(ledger.close)
    return lambda study, send: Site(home.identity, study, policy, ledger, Extract.read(policy, study.columns), send)


def _keyholder(home: Home, resources: ExitStack) -> Builder:
    from coxveil_keyholder.service import KeyHolder
    from coxveil_keyholder.store import KeyStore

    home.make_state()
    return lambda study, send: KeyHolder(home.identity, study, KeyStore(home.store_path(study)), send)


def _aggregator(home: Home, resources: ExitStack) -> Builder:
    from coxveil_aggregator.service import Aggregator
    from coxveil_aggregator.store import JobStore

    home.make_state()
    return lambda study, send: Aggregator(home.identity, study, JobStore(home.store_path(study)), send)


_BUILDERS: dict[Role, Callable[[Home, ExitStack], Builder]] = {
    "site": _site,
    "keyholder": _keyholder,
    "aggregator": _aggregator,
}
