"""Every message, in the order of a job's life. `authors` are the roles that may sign one.

A field of bytes named `job` or `attestation` holds that message's whole envelope, as its author signed it.
"""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from coxveil_core import limits
from coxveil_core.analyses.query import Query
from coxveil_core.arrays import pack
from coxveil_core.crypto.ceremony import Opening
from coxveil_core.crypto.identity import digest
from coxveil_core.crypto.scheme import SchemeName, Shape
from coxveil_core.privacy.mechanisms import Approximate, Mechanism, Selection
from coxveil_core.study.study import Role
from coxveil_core.wire.records import Delta, Standing

Token = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Word = Annotated[str, Meta(max_length=64)]
Text = Annotated[str, Meta(max_length=4000)]
Instant = Annotated[float, Meta(ge=0, le=1e11)]
Round = Annotated[int, Meta(ge=1, le=limits.ROUNDS)]
Authors = tuple[Role, ...]


class Message(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    authors: ClassVar[Authors]


class Job(Message, frozen=True, kw_only=True):
    """`options` is JSON. A job with no `rho` is unprotected."""

    authors: ClassVar[Authors] = ("analyst",)
    id: Token
    analysis: Word
    options: Annotated[bytes, Meta(max_length=limits.OPTIONS_BYTES)]
    statistics: Annotated[tuple[Word, ...], Meta(max_length=64)]
    rho: Annotated[float, Meta(gt=0, le=1e12)] | None
    delta: Delta
    rounds: Round
    issued: Instant
    expires: Instant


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


class Request(Message, frozen=True):
    authors: ClassVar[Authors] = ("aggregator",)
    job_id: Token
    round: Round
    query: Query
    recipient: Word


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


class Winner(Message, frozen=True):
    authors: ClassVar[Authors] = ("keyholder",)
    terms: Terms
    index: Annotated[int, Meta(ge=0, le=limits.SLOTS)]


class Remind(Message, frozen=True):
    """Asks key holders to send their stored answer again."""

    authors: ClassVar[Authors] = ("aggregator",)
    job_id: Token
    round: Round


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


class Presence(Message, frozen=True):
    """The answer to a ping. Anything but an empty `trouble` means that the party cannot serve a job now."""

    authors: ClassVar[Authors] = ("site", "keyholder", "aggregator")
    nonce: Token
    analyst: Word
    time: Instant
    trouble: Text
    budget: Budget | None = None


class Recall(Message, frozen=True):
    """A site asks the key holders for its own latest receipts."""

    authors: ClassVar[Authors] = ("site",)
    nonce: Token


class Recalled(Message, frozen=True):
    authors: ClassVar[Authors] = ("keyholder",)
    nonce: Word
    receipts: Annotated[tuple[str, ...], Meta(max_length=4096)]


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


AnyMessage = (
    (Job | Open | Attestation | Ready | Reserve | Reserved | Held | Refused | Close)
    | (Request | Contribution | Contributed | Partial | Winner | Remind)
    | (Inquiry | Report | Ping | Presence | Recall | Recalled | Commit | Reveal)
)
