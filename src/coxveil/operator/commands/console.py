"""`coxveil console`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coxveil.party.options import home_options

if TYPE_CHECKING:
    from coxveil.party.home import Home


@click.command(context_settings={"show_default": True})
@click.option("--listen", default="127.0.0.1:8470", metavar="HOST:PORT", help="Where to answer, in plain HTTP.")
@click.option("--url", metavar="URL", help="The address that officers open, if it differs from --listen.")
@click.option("--site", default="127.0.0.1:9464", metavar="HOST:PORT", help="Where the site's service answers /readyz.")
@click.option("--issuer", metavar="URL", help="The OpenID provider. Without one, a one-time link signs you in.")
@click.option("--client-id", metavar="ID", help="The console's id at the provider.")
@click.option(
    "--client-secret-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The file that holds the console's secret at the provider.",
)
@click.option("--approver-group", "approvers", multiple=True, metavar="GROUP", help="Its members may decide. Repeats.")
@click.option("--viewer-group", "viewers", multiple=True, metavar="GROUP", help="Its members may only look. Repeats.")
@click.option("--groups-claim", default="groups", metavar="NAME", help="The ID token's claim that lists groups.")
@click.option("--scope", default="openid profile email", metavar="TEXT", help="What to ask the provider for.")
@click.option(
    "--session-minutes", type=click.IntRange(1, 24 * 60), default=30, metavar="N", help="How long a sign-in lasts."
)
@click.option("--officer", metavar="NAME", help="Who decides, with a one-time link.  [default: your user name]")
@click.option(
    "--container",
    is_flag=True,
    help="Allow a one-time link on any --listen, in a container published only on loopback.",
)
@home_options
def console(home: "Home", **options: Any) -> None:
    """Serve the pages on which a privacy officer decides requests, follows the budget and prints the audit.

    It works beside the running site, and never reads the patient data.
    """
    from coxveil.operator.console.server import serve
    from coxveil.operator.console.settings import settings_from

    home.require_role("site")
    serve(home, settings_from(**options), click.echo)
