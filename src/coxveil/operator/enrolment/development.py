"""A whole federation on one machine, for development: every party's home, enrolled and approved."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from coxveil import example
from coxveil.operator.enrolment.approval import approve
from coxveil.operator.enrolment.coordinator import Coordinator
from coxveil.operator.enrolment.policy_template import policy_text
from coxveil.party.documents import Application, Invitation, read_any_study
from coxveil.party.files import write_public
from coxveil.party.home import Home
from coxveil_core.errors import DataError, InputError
from coxveil_core.kernel import zcdp
from coxveil_core.study.documents import dump_yaml, load_yaml
from coxveil_core.study.study import Role, Study

ANALYST = "analyst"
AGGREGATOR = "aggregator"
_KEYS_SUFFIX = "-keys"


@dataclass(frozen=True)
class Settings:
    sites: Path = example.SITES
    study: Path | None = None
    broker: str = "localhost:5671"
    broker_names: tuple[str, ...] = ()
    listen_port: int | None = None
    keyholders: int = 3
    threshold: int = 2
    sites_hold_keys: bool = False
    selector: bool = False
    epsilon: float = 8.0
    delta: float = 1e-5
    allow_unprotected: bool = False
    data_folder: Path | None = None
    verifier: bool = False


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

    def create(self, settings: Settings) -> Study:
        from coxveil_site.sources import site_files

        if self.path.exists() and any(self.path.iterdir()):
            raise InputError(f"{self.path} is not empty, and may hold ledgers and keys. Name another folder.")
        zcdp.require_epsilon(settings.epsilon)
        zcdp.require_delta(settings.delta)
        files = site_files(settings.sites)
        draft, holders = _draft(settings, list(files.values())), _holders(settings, list(files))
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
                threshold=settings.threshold,
                selector=holders[0] if settings.selector else None,
                verifier=holders[-1] if settings.verifier else None,
                broker=settings.broker,
                broker_names=(*settings.broker_names, "localhost", "127.0.0.1"),
                listen_port=settings.listen_port,
            )
            self.approve_all()
            for site, file in files.items():
                data = settings.data_folder / file.name if settings.data_folder else file.absolute()
                self.equip_site(site, data, settings, _layout_lines(file, study))
        except BaseException:
            # The folder was empty, and nothing in it has been used.
            for folder in (self.path / "homes", self.coordinator.path):
                shutil.rmtree(folder, ignore_errors=True)
            raise
        return study

    def approve_all(self, but: str = "") -> None:
        study = self.study
        for name in study.roster.cards.keys() - {but}:
            invitation = load_yaml(self.coordinator.invitations(study) / f"{name}.yaml", Invitation)
            approve(self.home(name), invitation, study.fingerprint, accept_site_change=True)

    def equip_site(self, site: str, data: Path, settings: Settings, more_policy: str = "") -> None:
        """Give a site a permissive policy and a new ledger."""
        from coxveil_site.ledger import Ledger
        from coxveil_site.policy import load_policy

        home = self.home(site)
        selector = home.membership().study.roster.selector
        text = policy_text(
            site,
            data,
            analysts="all",
            epsilon=settings.epsilon,
            delta=settings.delta,
            selectors=[selector] if selector else [],
            unprotected=settings.allow_unprotected,
            require_verifier=settings.verifier,
        )
        write_public(home.policy_path, text + more_policy)
        home.make_state()
        Ledger.create(home.ledger_path, home.identity, load_policy(home.policy_path).dataset).close()


def _draft(settings: Settings, files: list[Path]) -> Study:
    from coxveil_site.sources import infer_dictionary

    if settings.study is None and settings.sites != example.SITES:
        return Study(name=settings.sites.resolve().name or "study", columns=infer_dictionary(files))
    return read_any_study(settings.study or example.STUDY)


def _layout_lines(file: Path, study: Study) -> str:
    """A serving site guesses nothing, so its policy declares what `coxveil check` would propose."""
    from coxveil_site.sources import Layout, examine

    try:
        layout = examine(file, study.columns).layout
    except DataError:
        return ""  # the site's own `doctor` and `serve` say what is wrong
    return "" if layout == Layout() else dump_yaml({"layout": layout})


def _holders(settings: Settings, sites: list[str]) -> list[str]:
    hosted = [site + _KEYS_SUFFIX for site in sites[: settings.keyholders]] if settings.sites_hold_keys else []
    return hosted + [f"keyholder-{number + 1}" for number in range(settings.keyholders - len(hosted))]
