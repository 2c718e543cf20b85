"""`coxveil audit`"""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coxveil.analyst.commands.jobs import in_utc
from coxveil.analyst.commands.options import json_option
from coxveil.analyst.views.listing import Field, Listing, plural, printable
from coxveil.party.bookings import policy_of
from coxveil.party.options import home_options
from coxveil_core.errors import InputError

if TYPE_CHECKING:
    from coxveil.operator.audit.verify import Audit
    from coxveil.party.home import Home

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group()
def audit() -> None:
    """Export ledgers and decryption logs, and verify them offline."""


@audit.command()
@click.option(
    "--out", required=True, type=click.Path(dir_okay=False, allow_dash=True), help="The file to write, or - to print."
)
@home_options
def export(home: "Home", out: str) -> None:
    """Write a site's ledger or a key holder's logs as signed JSON lines. They hold no patient data."""
    if home.identity.role not in ("site", "keyholder"):
        raise InputError(f"Only sites and key holders keep records to audit, and {home.identity.name} is neither.")
    text = _ledger(home) if home.identity.role == "site" else _logs(home)
    with click.open_file(out, "wb", atomic=out != "-") as file:
        file.write(text.encode())


@audit.command()
@click.argument("files", nargs=-1, required=True, type=_FILE)
@click.option(
    "--study",
    "studies",
    multiple=True,
    metavar="FILE|NAME",
    help="The study that names the signers: its file, an invitation, a folder of revisions, or its name in the home.",
)
@json_option
@home_options
def verify(home: "Home", files: tuple[Path, ...], studies: tuple[str, ...], json: bool) -> None:
    """Check chains and signatures, recompute ε, and match releases with decryptions. Exits with 1 on a fault."""
    import msgspec

    from coxveil.operator.audit.export import read_exports
    from coxveil.operator.audit.verify import verify as verify_exports
    from coxveil.party.studies import find_revisions

    approved = []
    for choice in studies:
        approved += find_revisions(choice, home)
        if any(study.federation is None for study in approved):
            raise InputError(f"{choice} lists no parties. Give the study file that the coordinator assembled.")
    found = verify_exports([one for path in files for one in read_exports(path)], approved)
    click.echo(msgspec.json.encode(found).decode() if json else _text(found))
    if not found.ok:
        raise click.ClickException(printable(f"The audit failed. {found.faults[0]}."))


def _ledger(home: "Home") -> str:
    from coxveil.operator.audit.export import export_text
    from coxveil_site.ledger import Ledger

    with closing(Ledger.open(home.ledger_path, home.identity, policy_of(home).dataset, exclusive=False)) as ledger:
        return export_text(home.identity, ledger.lines())


def _logs(home: "Home") -> str:
    from coxveil.operator.audit.export import export_text
    from coxveil_keyholder.store import KeyStore

    texts = []
    for study in (membership.study for membership in home.memberships()):
        if home.store_path(study).exists():
            with closing(KeyStore(home.store_path(study))) as store:
                texts.append(export_text(home.identity, store.log(), store.receipts(), study.roster.id))
    if not texts:
        raise InputError(f"{home.state} holds no key store of {home.identity.name}. Name its folder with --state.")
    return "".join(texts)


def _text(found: "Audit") -> str:
    headings = ("site", "data set", "queries", "opened", "unprotected", "ρ", "ε", "ε trusting no site", "budget", "δ")
    rows = [
        [
            *(site.site, site.dataset, site.queries, site.opened, site.unprotected_releases, site.rho),
            *("no guarantee" if epsilon is None else epsilon for epsilon in (site.epsilon, site.epsilon_alone)),
            *(site.epsilon_budget, site.delta),
        ]
        for site in found.sites
    ]
    lines = [
        *(f"{holder.holder} logged {plural(holder.decryptions, 'partial decryption')}." for holder in found.holders),
        *(f"Note: {note}." for note in found.notes),
        *(f"FAULT: {fault}." for fault in found.faults),
        *(["The audit passed."] if found.ok else []),
    ]
    table = Listing("", [Field(heading) for heading in headings], rows, index=2).text()
    history = [printable(f"{one.site} {one.sequence}  {in_utc(one.time)}  {one.text}") for one in found.history]
    return "\n".join([*history, *[""] * bool(history), table, "", *map(printable, lines)])
