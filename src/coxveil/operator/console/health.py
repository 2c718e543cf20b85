"""Whether the site works, and what will stop it soon."""

import http.client
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime, timezone

from coxveil.operator.console.site_files import SiteFiles
from coxveil.party import certificates
from coxveil.party.address import Address
from coxveil_core.errors import CoxveilError

_PATIENCE_SECONDS = 3
_NOTICE_DAYS = 30


@dataclass(frozen=True)
class Finding:
    subject: str
    good: bool
    text: str


def findings(files: SiteFiles, service: Address) -> list[Finding]:
    found = [_service(service)]
    for subject, check in (("Policy", _policy), ("Ledger", _ledger), ("Studies", _studies)):
        try:
            found += [Finding(subject, good, text) for good, text in check(files)]
        except CoxveilError as error:
            if all(str(error) != earlier.text for earlier in found):
                found.append(Finding(subject, False, str(error)))
    return found


def _service(address: Address) -> Finding:
    try:
        with closing(http.client.HTTPConnection(*address, timeout=_PATIENCE_SECONDS)) as connection:
            connection.request("GET", "/readyz")
            response = connection.getresponse()
            causes = " ".join(response.read(4096).decode(errors="replace").split())
    except (OSError, http.client.HTTPException):
        return Finding("Service", False, f"The site's service does not answer at {address}. It may be stopped.")
    if response.status != http.HTTPStatus.OK:
        return Finding("Service", False, f"The site's service is running, but is not ready. {causes}")
    return Finding("Service", True, "The site's service is running, and ready for requests.")


def _policy(files: SiteFiles) -> Iterator[tuple[bool, str]]:
    expires = files.policy().expires
    yield (True, "The policy is valid, and has no end date.") if expires is None else _lasts("The policy", expires)


def _ledger(files: SiteFiles) -> Iterator[tuple[bool, str]]:
    with files.opened() as site:
        _, replay = files.read(site)
        if replay.faults:
            yield False, f"The ledger fails its check: {replay.faults[0]}."
        elif site.ledger.strays():
            yield False, "The ledger lacks releases that key holders have seen. Run `coxveil ledger recover`."
        elif site.ledger.retired:
            yield False, "The ledger has been retired, and serves no more."
        else:
            yield True, "Every entry bears the site's signature, and follows the one before it."


def _studies(files: SiteFiles) -> Iterator[tuple[bool, str]]:
    active = [membership for membership in files.home.memberships() if membership.active]
    if not active:
        yield False, "The site is in no open study."
    for membership in active:
        _, end = certificates.validity(membership.invitation.certificate)
        yield _lasts(f"The site's certificate for {membership.study.name}", end.date())


def _lasts(what: str, last_day: date) -> tuple[bool, str]:
    days = (last_day - datetime.now(timezone.utc).date()).days
    if days < 0:
        return False, f"{what} expired on {last_day}."
    return days > _NOTICE_DAYS, f"{what} is valid until {last_day}." + (" Renew it soon." * (days <= _NOTICE_DAYS))
