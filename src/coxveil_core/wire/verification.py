"""What the other parties require of a study's verifier, and what travels sealed between it and the aggregator."""

from typing import TypeVar

import msgspec
from msgspec import Struct

from coxveil_core.arrays import Floats, pack, unpack
from coxveil_core.crypto.identity import Identity, digest, seal
from coxveil_core.errors import RefusalError
from coxveil_core.study.study import Card, Study
from coxveil_core.wire import envelope
from coxveil_core.wire.messages import Countersignature, Endorsement, Request, Terms

T = TypeVar("T")


class Opened(Struct, frozen=True):
    """The sum that the verifier's driver went on from."""

    total: Floats


def require_countersigned(request: Request, terms: Terms, study: Study) -> None:
    """In a study that names a verifier, a site answers nothing else."""
    if not (verifier := study.roster.verifier):
        return
    if request.countersignature:
        signed = envelope.verify(request.countersignature, study, Countersignature)
        if signed.sender.name == verifier and signed.message.request == terms.digest:
            return
    raise RefusalError("verification", f"The verifier {verifier} has not countersigned round {request.round}.")


def result_digest(job: bytes, result: bytes, salt: bytes) -> bytes:
    """`job` is its whole envelope. Without the salt, the broker could find a short result by trying them all.

    The result's JSON is written afresh, so that a saved file has the same digest.
    """
    return digest("result", job, msgspec.json.encode(msgspec.json.decode(result)), salt)


def endorsement_of(data: bytes, verifier: Card, result: bytes, rounds: int) -> Endorsement:
    """`result` is a `result_digest`, and `rounds` those that the sites' receipts show."""
    refusal = RefusalError("verification", f"The verifier {verifier.name} has not signed this result.")
    try:
        endorsement = envelope.verify_earlier(data, verifier, Endorsement)[0]
    except RefusalError as error:
        raise refusal from error
    if (endorsement.result, endorsement.rounds) != (result, rounds):
        raise refusal
    return endorsement


def seal_for(recipient: Card, job_id: str, round_: int, value: object) -> bytes:
    return seal(recipient, pack(value), _context(job_id, round_))


def unseal_from(identity: Identity, job_id: str, round_: int, sealed: bytes, kind: type[T]) -> T:
    try:
        return unpack(identity.unseal(sealed, _context(job_id, round_)), kind)
    except msgspec.DecodeError as error:
        raise RefusalError("malformed", "A sealed value is malformed.") from error


def _context(job_id: str, round_: int) -> bytes:
    return digest("verification", pack([job_id, round_]))
