"""Where the console listens and who may sign in. A combination that would expose it is refused."""

import getpass
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from coxveil.party.address import Address, ip_address, parse_address
from coxveil_core.errors import InputError

_CONSOLE_PORT, _SITE_PORT = 8470, 9464


@dataclass(frozen=True, kw_only=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    approvers: frozenset[str]
    viewers: frozenset[str]
    groups_claim: str
    scope: str


@dataclass(frozen=True, kw_only=True)
class Settings:
    """With no `provider`, a one-time link signs `officer` in."""

    listen: Address
    url: str
    site: Address
    session_seconds: float
    provider: Provider | None = None
    officer: str = ""


def settings_from(
    *,
    listen: str,
    url: str | None,
    site: str,
    issuer: str | None,
    client_id: str | None,
    client_secret_file: Path | None,
    approvers: Sequence[str],
    viewers: Sequence[str],
    groups_claim: str,
    scope: str,
    session_minutes: int,
    officer: str | None,
    container: bool,
) -> Settings:
    address, provider = parse_address(listen, _CONSOLE_PORT), None
    if not address.port:
        raise InputError("--listen needs a port other than 0, since the console's address must be known.")
    if issuer:
        _require_safe(issuer, "--issuer")
        if not (client_id and client_secret_file and (approvers or viewers)):
            raise InputError(
                "--issuer needs --client-id, --client-secret-file, and --approver-group or --viewer-group."
            )
        provider = Provider(
            issuer=issuer,
            client_id=client_id,
            client_secret=client_secret_file.read_text("utf-8-sig").strip(),
            approvers=frozenset(approvers),
            viewers=frozenset(viewers),
            groups_claim=groups_claim,
            scope=scope if "openid" in scope.split() else f"openid {scope}",
        )
    elif client_id or client_secret_file or approvers or viewers:
        raise InputError("A client and groups belong to an OpenID provider. Name it with --issuer.")
    elif not (container or is_loopback(address.host)):
        raise InputError("With no --issuer the console listens only on loopback. Use --listen 127.0.0.1:PORT.")
    if not url and not is_loopback(address.host):
        raise InputError("Give --url, the address at which officers open the console.")
    url = (url or f"http://{address}").rstrip("/")
    host = _require_safe(url, "--url")
    if urlsplit(url)[2:] != ("", "", ""):
        raise InputError("--url must have no path. Give the console a host name of its own.")
    if ":" in host:  # Werkzeug's check of the Host header matches none
        raise InputError("The console's address cannot be an IPv6 number. Give --url with a name, such as localhost.")
    if provider is None and not is_loopback(host):
        raise InputError("With no --issuer, --url must be on loopback, such as http://127.0.0.1:8470.")
    return Settings(
        listen=address,
        url=url,
        site=parse_address(site, _SITE_PORT),
        session_seconds=60 * session_minutes,
        provider=provider,
        officer="" if provider else officer or _user_name(),
    )


def is_loopback(host: str) -> bool:
    address = ip_address(host)
    return host == "localhost" if address is None else address.is_loopback


def _require_safe(url: str, option: str) -> str:
    """Returns its host."""
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise InputError(f"{option} is not a web address: {error}.") from error
    if not parts.hostname or parts.scheme not in (("http", "https") if is_loopback(parts.hostname) else ("https",)):
        raise InputError(f"{option} must start with https://, unless it is on loopback.")
    return parts.hostname


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError) as error:
        raise InputError("This account has no user name to record with decisions. Give --officer.") from error
