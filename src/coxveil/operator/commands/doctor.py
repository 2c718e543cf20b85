"""`coxveil doctor`: check one party's set-up."""

import json
from dataclasses import asdict

import click

from coxveil.analyst.views.listing import printable
from coxveil.operator.serving.checks import examine
from coxveil.party.home import Home
from coxveil.party.options import home_options


@click.command()
@click.option("--study", help="Check only this study.")
@click.option(
    "--wait",
    type=click.IntRange(0, 3600),
    default=12,
    show_default=True,
    metavar="SECONDS",
    help="How long to listen for the other parties.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@home_options
def doctor(home: Home, study: str | None, wait: int, as_json: bool) -> None:
    """Check a party's identity, policy, ledger, data, keys, certificates, broker, clock and study fingerprint.

    What it says of a data file may quote patient data, so read it before passing it on.
    """
    findings = []
    for finding in examine(home, study, wait):
        findings.append(finding)
        if not as_json:
            subject = finding.check if finding.study is None else f"{finding.check} ({finding.study})"
            message = "\n".join(map(printable, finding.message.splitlines()))
            click.echo(f"{finding.status:<8} {printable(subject):<22} {message}")
    failed = [finding.check for finding in findings if finding.status == "failed"]
    if as_json:
        click.echo(json.dumps({"ok": not failed, "checks": [asdict(finding) for finding in findings]}))
    if failed:
        raise click.ClickException(f"These checks failed: {', '.join(dict.fromkeys(failed))}.")
