"""Why a connection to the broker failed, in words that an operator can act on."""

import socket
import ssl
from collections.abc import Iterator

from coxveil_core.wire.amqp_session import Endpoint


def explain(error: BaseException, endpoint: Endpoint) -> str:
    chain = list(_causes(error))
    text = " ".join(f"{type(cause).__name__} {cause}" for cause in chain)
    broker, party = endpoint.place, endpoint.party.name
    for cause in chain:
        if isinstance(cause, socket.gaierror):
            return f"The broker's name, {endpoint.host}, does not resolve. Check DNS, COXVEIL_BROKER or HTTPS_PROXY."
        if isinstance(cause, ssl.SSLCertVerificationError):
            return (
                f"The certificate shown at {broker} is not trusted ({cause.verify_message.rstrip('.')}). Check the "
                "address, this machine's clock, and that no proxy inspects TLS on the way."
            )
    if "_ALERT_" in text:
        return (
            f"The broker at {broker} refused the certificate of {party}, which may have expired. "
            "Ask the coordinator for a new invitation, and approve it."
        )
    if any(reply in text for reply in ("ACCESS_REFUSED", "NOT_ALLOWED", "NOT_FOUND")):
        return (
            f"The broker at {broker} does not admit {party} to this study. Either the party was removed, "
            "or the coordinator has yet to run apply.sh at the broker."
        )
    way = (
        "the proxy keeps tunnels open and does not inspect TLS"
        if endpoint.proxy
        else "the firewall allows outbound connections to that port. Behind a web proxy, set HTTPS_PROXY"
    )
    return (
        f"The broker at {broker} is out of reach ({str(chain[-1]) or type(chain[-1]).__name__}). "
        f"Check that it runs, and that {way}."
    )


def _causes(error: BaseException) -> Iterator[BaseException]:
    """pika wraps a failure in several layers, each in its own way."""
    yield error
    inner = [*error.args, *getattr(error, "exceptions", ()), getattr(error, "exception", None), error.__cause__]
    for cause in dict.fromkeys(cause for cause in inner if isinstance(cause, BaseException)):
        yield from _causes(cause)
