import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coxveil_core import limits
from coxveil_core.arrays import pack
from coxveil_core.errors import RefusalError
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from tests.support.probe import private_query
from tests.support.stage import Stage

fuzz = settings(derandomize=True, deadline=None, max_examples=400)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=40) | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3),
    max_leaves=4,
)


class Recording(Stage):
    """A federation in the middle of a job, and one of each message that its sites and holders have received."""

    def __init__(self):
        self.samples = {}
        super().__init__()
        self.spend()
        self.send("*sites", self.sign("hub", m.Ping("0" * 32)))
        self.run_round(self.open_job(0.1), 1, private_query())

    def send(self, address, data):
        receiver = {"*sites": "a", "*keyholders": "h2"}.get(address, address)
        if receiver != "hub" and not hasattr(self, "frozen"):
            self.samples[type(self.read(data).message).__name__] = receiver, data
        super().send(address, data)


@pytest.fixture(scope="module")
def stage():
    recording = Recording()
    recording.frozen = True
    return recording


def resigned(stage, sender, body):
    signature = stage.identities[sender].sign(envelope._digest(stage.study.fingerprint, sender, body))
    return pack(envelope.Envelope(1, stage.study.fingerprint, sender, body, signature))


@fuzz
@given(st.binary(max_size=300) | JUNK.map(pack))
def test_junk_is_refused(stage, data):
    with pytest.raises(RefusalError):
        envelope.verify(data, stage.study, m.Message)


def test_every_changed_byte_is_refused(stage):
    genuine = stage.job().data
    for position in range(len(genuine)):
        for flipped in (1, 128):
            changed = genuine[:position] + bytes([genuine[position] ^ flipped]) + genuine[position + 1 :]
            with pytest.raises(RefusalError):
                envelope.verify(changed, stage.study, m.Job)


@pytest.mark.parametrize(
    "body", [b"\x91" * 1_000_000, b"\x81\xa1x" * 300_000, b"\xdd\xff\xff\xff\xff", b"\xc6\xff" * 3]
)
def test_deep_or_boastful_bodies_are_refused(stage, body):
    for data in (body, resigned(stage, "hub", body)):
        with pytest.raises(RefusalError):
            envelope.verify(data, stage.study, m.Message)


def test_an_oversized_message_is_refused(stage, monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_MESSAGE_BYTES", 1000)
    with pytest.raises(RefusalError, match="at most"):
        envelope.verify(bytes(1001), stage.study, m.Message)


@fuzz
@given(st.data())
def test_a_well_signed_message_with_any_field_spoilt_crashes_no_service(stage, data):
    receiver, sample = stage.samples[data.draw(st.sampled_from(sorted(stage.samples)))]
    signed = stage.read(sample)
    fields = node = msgspec.msgpack.decode(pack(signed.message))
    while (
        isinstance(node[key := data.draw(st.sampled_from(list(node)))], dict) and node[key] and data.draw(st.booleans())
    ):
        node = node[key]
    node[key] = data.draw(JUNK)
    try:
        stage.parties[receiver].handle(resigned(stage, signed.sender.name, pack(fields)))
    except RefusalError as refusal:
        assert stage.parties[receiver].refusals[refusal.reason]
    stage.inboxes.clear()
    assert stage.parties[receiver].ready
