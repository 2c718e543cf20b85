"""A whole federation on one machine, for development: every party's home, enrolled and approved."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from coxveil import example
from coxveil.enrolment.approval import approve
from coxveil.enrolment.coordinator import Coordinator
from coxveil.enrolment.documents import Application, Invitation
from coxveil.enrolment.files import write_public
from coxveil.enrolment.home import Home
from coxveil.enrolment.policy_template import policy_text
from coxveil_core.errors import InputError
from coxveil_core.privacy import zcdp
from coxveil_core.study.documents import load_yaml
from coxveil_core.study.loading import load_study
from coxveil_core.study.study import Role, Study

ANALYST = "analyst"
AGGREGATOR = "aggregator"
_KEYS_SUFFIX = "-keys"


@dataclass(frozen=True)
class Plan:
    sites: Path = example.SITES
    study: Path | None = None
    broker: str = "localhost:5671"
    broker_names: tuple[str, ...] = ()
    keyholders: int = 3
    threshold: int = 2
    sites_hold_keys: bool = False
    selector: bool = False
    epsilon: float = 8.0
    delta: float = 1e-5
    allow_unprotected: bool = False
    data_folder: Path | None = None


class DevelopmentFederation:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.coordinator = Coordinator(self.path / "coordinator")

    @property
    def study(self) -> Study:
        if not self.coordinator.path.exists():
            raise InputError(f"{self.path} holds no federation. Create one with `coxveil dev init`.")
        return self.coordinator.record().study

    def home(self, party: str) -> Home:
        return Home(self.path / "homes" / party)

    def processes(self) -> dict[str, list[str]]:
        """The arguments of `coxveil serve` for each process, by the name of its main party."""
        roster = self.study.roster
        hosted = {site: site + _KEYS_SUFFIX for site in roster.sites if site + _KEYS_SUFFIX in roster.holders}
        return {
            card.name: [
                *(card.role, "--home", str(self.home(card.name).path)),
                *(("--keyholder", str(self.home(hosted[card.name]).path)) if card.name in hosted else ()),
            ]
            for card in roster.parties
            if card.role != "analyst" and card.name not in hosted.values()
        }

    def create(self, plan: Plan) -> Study:
        from coxveil_site.files import site_files

        if self.path.exists() and any(self.path.iterdir()):
            raise InputError(f"{self.path} is not empty, and may hold ledgers and keys. Name another folder.")
        zcdp.require_epsilon(plan.epsilon)
        zcdp.require_delta(plan.delta)
        files = site_files(plan.sites)
        draft, holders = _draft(plan, list(files.values())), _holders(plan, list(files))
        roles: list[tuple[str, Role]] = [(AGGREGATOR, "aggregator"), (ANALYST, "analyst")]
        roles += [(site, "site") for site in files]
        roles += [(holder, "keyholder") for holder in holders]
        if clashes := sorted(set(files) & {AGGREGATOR, ANALYST, *holders}):
            raise InputError(f"A site cannot be named {clashes[0]}, as another party is. Rename its file.")
        try:
            for name, role in roles:
                self.home(name).create(name, role)
            study = self.coordinator.assemble(
                draft,
                [Application.read(self.home(name).card_path) for name, _ in roles],
                threshold=plan.threshold,
                selector=holders[0] if plan.selector else None,
                broker=plan.broker,
                broker_names=(*plan.broker_names, "localhost", "127.0.0.1"),
            )
            self.approve_all()
            for site, file in files.items():
                self.equip_site(site, plan.data_folder / file.name if plan.data_folder else file.absolute(), plan)
        except BaseException:
            # The folder was empty, and nothing in it has been used.
            for folder in (self.path / "homes", self.coordinator.path):
                shutil.rmtree(folder, ignore_errors=True)
            raise
        return study

    def approve_all(self) -> None:
        study = self.study
        for name in study.roster.cards:
            invitation = load_yaml(self.coordinator.invitations(study) / f"{name}.yaml", Invitation)
            approve(self.home(name), invitation, study.fingerprint, accept_site_change=True)

    def equip_site(self, site: str, data: Path, plan: Plan) -> None:
        """Give a site a permissive policy and a new ledger."""
        from coxveil_site.ledger import Ledger
        from coxveil_site.policy import load_policy

        home, selector = self.home(site), self.study.roster.selector
        text = policy_text(
            site,
            data,
            analysts="all",
            epsilon=plan.epsilon,
            delta=plan.delta,
            selectors=[selector] if selector else [],
            unprotected=plan.allow_unprotected,
        )
        write_public(home.policy_path, text)
        home.make_state()
        Ledger.create(home.ledger_path, home.identity, load_policy(home.policy_path).dataset).close()


def _draft(plan: Plan, files: list[Path]) -> Study:
    from coxveil_site.files import infer_dictionary

    if plan.study is None and plan.sites != example.SITES:
        return Study(name=plan.sites.resolve().name or "study", columns=infer_dictionary(files))
    return load_study(plan.study or example.STUDY)


def _holders(plan: Plan, sites: list[str]) -> list[str]:
    hosted = [site + _KEYS_SUFFIX for site in sites[: plan.keyholders]] if plan.sites_hold_keys else []
    return hosted + [f"keyholder-{number + 1}" for number in range(plan.keyholders - len(hosted))]
