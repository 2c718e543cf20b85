"""Every message, in the order of a job's life. `authors` are the roles that may sign one.

A field of bytes named after a message, such as `job`, holds that message's whole envelope, as its author signed it.
"""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from coxveil_core import limits
from coxveil_core.arrays import pack
from coxveil_core.crypto.ceremony import Opening
from coxveil_core.crypto.identity import digest
from coxveil_core.crypto.scheme import SchemeName, Shape
from coxveil_core.engine.outcome import Checks
from coxveil_core.kernel.mechanisms import Approximate, Mechanism, Selection
from coxveil_core.kernel.query import Query
from coxveil_core.study.study import Role
from coxveil_core.wire.records import Delta, Standing

Token = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Word = Annotated[str, Meta(max_length=64)]
Text = Annotated[str, Meta(max_length=4000)]
Instant = Annotated[float, Meta(ge=0, le=1e11)]
Round = Annotated[int, Meta(ge=1, le=limits.ROUNDS)]
Digest = Annotated[bytes, Meta(min_length=32, max_length=32)]
Authors = tuple[Role, ...]


class Message(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    authors: ClassVar[Authors]


class Job(Message, frozen=True, kw_only=True, omit_defaults=True):
    """`options` is JSON. A job with no `rho` is unprotected."""

    authors: ClassVar[Authors] = ("analyst",)
    id: Token
    analysis: Word
    options: Annotated[bytes, Meta(max_length=limits.OPTIONS_BYTES)]
    statistics: Annotated[tuple[Word, ...], Meta(max_length=limits.STATISTICS)]
    rho: Annotated[float, Meta(gt=0, le=1e12)] | None
    delta: Delta
    rounds: Round
    issued: Instant
    expires: Instant
    sites: Annotated[tuple[Word, ...], Meta(max_length=limits.SITES)] = ()
    """The roster of a private job that leaves some sites out."""


class Proposal(Message, frozen=True):
    """Asks whether the sites would accept a job. The signature is on the question, so it cannot start that job."""

    authors: ClassVar[Authors] = ("analyst",)
    job: Job


class Consult(Message, frozen=True):
    """Passes a proposal's whole envelope on to the sites."""

    authors: ClassVar[Authors] = ("aggregator",)
    proposal: bytes


class Verdict(Message, frozen=True):
    """`proposal` is a digest. With no `objection` the site would accept the job, after its operator if `approval`."""

    authors: ClassVar[Authors] = ("site",)
    job_id: Token
    analyst: Word
    proposal: bytes
    objection: Text
    approval: bool


class Open(Message, frozen=True):
    """Asks the key holders whether they stand ready, before any site reserves budget."""

    authors: ClassVar[Authors] = ("aggregator",)
    job_id: Token
    scheme: SchemeName


class Attestation(Message, frozen=True):
    """This holder finished the ceremony and computed the joint key with this digest."""

    authors: ClassVar[Authors] = ("keyholder",)
    scheme: SchemeName
    key: bytes


class Ready(Message, frozen=True):
    authors: ClassVar[Authors] = ("keyholder",)
    job_id: Token
    attestation: bytes
    key: bytes


class Reserve(Message, frozen=True):
    authors: ClassVar[Authors] = ("aggregator",)
    job: bytes
    attestations: Annotated[tuple[bytes, ...], Meta(max_length=limits.SUB_KEYS)]
    key: bytes
    protocol: int = 1


class Reserved(Message, frozen=True):
    authors: ClassVar[Authors] = ("site",)
    job_id: Token
    honest_sites: Annotated[int, Meta(ge=1, le=limits.SITES)]
    accepts_selector: bool


class Held(Message, frozen=True):
    """The site will answer later, if the aggregator asks again."""

    authors: ClassVar[Authors] = ("site",)
    job_id: Token
    cause: Text


class Refused(Message, frozen=True):
    """Round 0 stands for the job as a whole."""

    authors: ClassVar[Authors] = ("site", "keyholder")
    job_id: Token
    round: int
    reason: Word
    cause: Text


class Engage(Message, frozen=True):
    """Hands a job to the verifier, with each site's signed `Reserved` and the joint key's digest."""

    authors: ClassVar[Authors] = ("aggregator",)
    job_id: Token
    job: bytes
    reservations: Annotated[tuple[bytes, ...], Meta(max_length=limits.SITES)]
    key: Digest


class Followed(Message, frozen=True):
    """The verifier has stored the job (round 0), or this round's sum, which it seals to the aggregator."""

    authors: ClassVar[Authors] = ("keyholder",)
    job_id: Token
    round: int
    sealed: bytes = b""


class Review(Message, frozen=True):
    """Shows the verifier a request before any site sees it."""

    authors: ClassVar[Authors] = ("aggregator",)
    job_id: Token
    round: Round
    query: Query


class Countersignature(Message, frozen=True):
    """The verifier's own driver asks the same. `request` is the digest of the round's terms."""

    authors: ClassVar[Authors] = ("keyholder",)
    job_id: Token
    request: Digest


class Request(Message, frozen=True, omit_defaults=True):
    authors: ClassVar[Authors] = ("aggregator",)
    job_id: Token
    round: Round
    query: Query
    recipient: Word
    countersignature: bytes = b""


class Terms(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Everything about a round, which all sites must have been asked alike. Large parts appear as digests."""

    fingerprint: Word
    job_id: Token
    job: bytes
    round: Round
    query: bytes
    mechanism: Mechanism
    slots: Annotated[int, Meta(ge=1, le=limits.SLOTS)]
    width: Annotated[int, Meta(ge=1, le=4)]
    key: bytes
    recipient: Word

    @classmethod
    def of(cls, request: Request, fingerprint: str, sites: int, job: bytes, key: bytes) -> "Terms":
        """`job` and `key` are digests."""
        query = request.query
        return cls(
            fingerprint=fingerprint,
            job_id=request.job_id,
            job=job,
            round=request.round,
            query=digest("query", pack(query)),
            mechanism=query.mechanism,
            slots=query.slots(sites),
            width=query.width,
            key=key,
            recipient=request.recipient,
        )

    @property
    def digest(self) -> bytes:
        return digest("request", pack(self))

    @property
    def shape(self) -> Shape:
        scheme: SchemeName = "ckks" if isinstance(self.mechanism, Approximate) else "bfv"
        # Scores carry no noise yet, so a key holder that could make one jump would learn of it from the winner.
        return Shape(scheme, self.slots, self.width, whole=isinstance(self.mechanism, Selection))


class Contribution(Message, frozen=True):
    authors: ClassVar[Authors] = ("site",)
    job: bytes
    terms: Terms
    receipt: str
    ciphertexts: bytes


class Contributed(Message, frozen=True):
    """Tells the aggregator that a contribution went to the key holders."""

    authors: ClassVar[Authors] = ("site",)
    job_id: Token
    round: Round
    receipt: str


class Partial(Message, frozen=True):
    """`total` digests the sum that the holder added. `sealed` holds a partial decryption for each of its sub-keys."""

    authors: ClassVar[Authors] = ("keyholder",)
    terms: Terms
    total: bytes
    sealed: bytes


class Claim(Message, frozen=True):
    """The selector asks to publish a draw. `draw` is a random name for it, which tells nothing of the winner."""

    authors: ClassVar[Authors] = ("keyholder",)
    terms: Terms
    draw: Token


class Grant(Message, frozen=True):
    """A site paid for one draw in this round, and will grant no other."""

    authors: ClassVar[Authors] = ("site",)
    job_id: Token
    round: Round
    draw: Token


class Winner(Message, frozen=True, omit_defaults=True):
    authors: ClassVar[Authors] = ("keyholder",)
    terms: Terms
    index: Annotated[int, Meta(ge=0, le=limits.SLOTS)]
    checks: Checks | None = None


class Remind(Message, frozen=True):
    """Asks key holders to send their stored answer again."""

    authors: ClassVar[Authors] = ("aggregator",)
    job_id: Token
    round: Round


class Conclude(Message, frozen=True):
    """Shows the verifier the result and a salt, sealed. `round` is the job's last."""

    authors: ClassVar[Authors] = ("aggregator",)
    job_id: Token
    round: Annotated[int, Meta(ge=0, le=limits.ROUNDS)]
    sealed: bytes


class Endorsement(Message, frozen=True):
    """The verifier's own driver gave the same result. `result` digests it together with the signed job."""

    authors: ClassVar[Authors] = ("keyholder",)
    job_id: Token
    result: Digest
    rounds: int
    checks: Checks


class Close(Message, frozen=True):
    authors: ClassVar[Authors] = ("aggregator",)
    job: bytes


class Inquiry(Message, frozen=True):
    authors: ClassVar[Authors] = ("analyst",)
    nonce: Token
    topic: Literal["job", "jobs", "cancel", "presence"]
    job_id: Word = ""


class Report(Message, frozen=True):
    """Sealed to the analyst. `nonce` is that of an inquiry, or a job's id for news of that job."""

    authors: ClassVar[Authors] = ("aggregator",)
    nonce: Token
    sealed: bytes


class Ping(Message, frozen=True):
    authors: ClassVar[Authors] = ("aggregator",)
    nonce: Token
    analyst: Word = ""


class Budget(Struct, frozen=True):
    """`rho_left` is what a new job of the asking analyst could reserve."""

    standing: Standing
    rho_reserved: float
    rho_left: Annotated[float, Meta(ge=0)]
    unprotected_left: int | None
    open_jobs: tuple[Token, ...]


class Presence(Message, frozen=True, omit_defaults=True):
    """The answer to a ping. Anything but an empty `trouble` means that the party cannot serve a job now."""

    authors: ClassVar[Authors] = ("site", "keyholder", "aggregator")
    nonce: Token
    analyst: Word
    time: Instant
    trouble: Text
    budget: Budget | None = None
    protocol: int = 1
    """Stated only to a ping that asks for it, since version 0.1.0 could not read the answer."""


class Recall(Message, frozen=True):
    """A site asks the key holders for its own latest receipts."""

    authors: ClassVar[Authors] = ("site",)
    nonce: Token


class Recalled(Message, frozen=True):
    authors: ClassVar[Authors] = ("keyholder",)
    nonce: Word
    receipts: Annotated[tuple[str, ...], Meta(max_length=4096)]


class Voided(Message, frozen=True):
    """A ledger entry that ended the site's guarantee without a release. Key holders keep it like a receipt."""

    authors: ClassVar[Authors] = ("site",)
    entry: str


class Commit(Message, frozen=True):
    """With `asking`, the sender has not finished the ceremony and wants the others' messages again."""

    authors: ClassVar[Authors] = ("keyholder",)
    scheme: SchemeName
    commitment: bytes
    asking: bool


class Reveal(Message, frozen=True):
    authors: ClassVar[Authors] = ("keyholder",)
    scheme: SchemeName
    opening: Opening


class Dealt(Message, frozen=True):
    """Shows a key holder the commitment that the sender has from it. An empty one asks to be shown."""

    authors: ClassVar[Authors] = ("keyholder",)
    scheme: SchemeName
    commitment: bytes


class Piece(Message, frozen=True):
    """Part of an envelope that is too large for the broker. `whole` is that envelope's digest."""

    authors: ClassVar[Authors] = ("site", "keyholder", "aggregator")
    whole: Digest
    index: Annotated[int, Meta(ge=0, lt=limits.PARTS)]
    count: Annotated[int, Meta(ge=2, le=limits.PARTS)]
    body: bytes


class Approved(Message, frozen=True):
    """The sender has approved the revision under whose fingerprint it signs this, and can serve it."""

    authors: ClassVar[Authors] = ("site", "keyholder", "analyst")


class Adopted(Message, frozen=True):
    """Tells an analyst who spoke under another fingerprint which one the study now has."""

    authors: ClassVar[Authors] = ("aggregator",)


AnyMessage = (
    (Job | Open | Attestation | Ready | Reserve | Reserved | Held | Refused | Close)
    | (Proposal | Consult | Verdict)
    | (Request | Contribution | Contributed | Partial | Claim | Grant | Winner | Remind)
    | (Engage | Followed | Review | Countersignature | Conclude | Endorsement)
    | (Approved | Adopted)
    | (Inquiry | Report | Ping | Presence | Recall | Recalled | Voided | Commit | Reveal | Dealt | Piece)
)
