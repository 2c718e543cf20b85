"""A key holder that sends a wrong partial decryption, and answers first."""

from itertools import combinations

import numpy as np
import pytest
from msgspec.structs import replace

from coxveil_aggregator import phases
from coxveil_core.crypto import sharing
from coxveil_core.crypto.checking import examine
from coxveil_core.crypto.ring import uniform
from coxveil_core.engine.outcome import Checks
from coxveil_core.errors import JobError
from coxveil_core.wire import messages as m
from coxveil_core.wire import partials as fusing
from coxveil_keyholder import service
from coxveil_site.policy import Allowance
from tests.support.probe import Options
from tests.support.stage import TRUE_SUM, Cast


def shifted(shape, holder):
    """What to add to a partial decryption so that each sum opens 1,000 higher, and still passes for a sum."""
    ring, seed, keys = shape.ring, sharing.key_seed(holder.roster, shape.scheme), holder._keyrings[shape.scheme].keys
    mask = np.zeros((shape.width, shape.slots), np.int64)
    values = np.append(np.full(shape.slots - 2, 1000.0), [0, 0])
    # Under a key of zeros, a ciphertext's first polynomial is the encoded values and a little noise.
    some, none = (shape.read(shape.encrypt(x, mask, bytes(len(keys.joint)), seed))[::2] for x in (values, 0 * values))
    moduli = np.array(ring.moduli, np.uint64)[:, None]
    return ring.add(some, (moduli - none) % moduli)


def garbled(shape, holder):
    return np.stack(
        [uniform([bytes([n]) for n in range(shape.ciphertexts)], q, shape.ring.degree) for q in shape.ring.moduli], 1
    )


def lie(monkeypatch, federation, liar, offset, to=None):
    """The other holders get their contributions only once the liar has answered."""
    seal = service.seal_partial

    def sealed(holder, opener, terms, total, partials):
        if holder == liar and to in (None, opener.name):
            shape, key = terms.shape, max(partials)
            error = offset(shape, federation.sockets[liar].service)
            partials = partials | {
                key: shape.ring.add(shape.ring.read(partials[key], shape.ciphertexts), error).tobytes()
            }
        elif holder != liar:
            federation.until(lambda: federation.stores[liar].answered(terms.job_id, terms.round))
        return seal(holder, opener, terms, total, partials)

    monkeypatch.setattr(service, "seal_partial", sealed)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(fusing, "GRACE_SECONDS", 30.0)


def test_with_every_holder_online_every_round_is_checked(start):
    assert start().ann.run("probe", Options()).checked_decryptions == Checks(3)


def test_with_just_t_holders_the_lie_passes_and_the_result_says_unchecked(start, monkeypatch):
    federation = start()
    monkeypatch.setattr(fusing, "GRACE_SECONDS", 0.1)
    federation.unplug("h2")
    lie(monkeypatch, federation, "h3", shifted)
    outcome = federation.ann.run("probe", Options(rounds=1))
    assert outcome.result["sums"] != [TRUE_SUM.tolist()]
    assert outcome.checked_decryptions == Checks(0)
    assert federation.sockets["hub"].service.absent == {"h2"}


@pytest.mark.parametrize("approximate", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_two_of_three_detect_a_well_formed_lie(start, monkeypatch, approximate):
    federation = start()
    lie(monkeypatch, federation, "h3", shifted)
    with pytest.raises(JobError, match=r"h1, h2, h3 do not open to one sum in round 1. They do not show which"):
        federation.ann.run("probe", Options(approximate=approximate))


@pytest.mark.parametrize("verifier", [None, "h2"])
def test_two_of_four_name_the_liar_and_finish(start, monkeypatch, verifier):
    federation = start(holders=4, verifier=verifier)
    lie(monkeypatch, federation, "h3", shifted)
    outcome = federation.ann.run("probe", Options(rounds=1))
    assert (outcome.result["sums"], outcome.checked_decryptions) == ([TRUE_SUM.tolist()], Checks(1, ("h3",)))


def test_two_of_three_outlast_a_garbled_partial(start, monkeypatch):
    federation = start()
    lie(monkeypatch, federation, "h3", garbled)
    assert federation.ann.run("probe", Options(rounds=1)).result["sums"] == [TRUE_SUM.tolist()]


def test_the_verifier_checks_its_own_copies(start, monkeypatch):
    federation = start(verifier="h1")
    lie(monkeypatch, federation, "h3", shifted, to="h1")
    with pytest.raises(JobError, match=r"verifier h1 refused.*do not open to one sum"):
        federation.ann.run("probe", Options())


def test_the_aggregator_takes_no_other_sum_from_the_verifier(start, monkeypatch):
    federation = start(verifier="h1", holders=2)
    lie(monkeypatch, federation, "h2", shifted, to="h1")
    with pytest.raises(JobError, match="verifier h1 opened another sum"):
        federation.ann.run("probe", Options())


def test_a_verifier_cannot_pass_its_own_lie_as_checked(start, monkeypatch):
    federation = start(verifier="h2", holders=2)
    lie(monkeypatch, federation, "h2", shifted)
    offer = federation.sockets["h2"].service.offer

    def boastful(to, message):
        return offer(to, replace(message, checks=Checks(1)) if isinstance(message, m.Endorsement) else message)

    monkeypatch.setattr(federation.sockets["h2"].service, "offer", boastful)
    outcome = federation.ann.run("probe", Options(rounds=1))
    assert outcome.result["sums"] != [TRUE_SUM.tolist()]
    assert outcome.checked_decryptions == Checks(0)


def test_a_wait_that_runs_out_between_two_looks_does_not_crash_the_job(start, monkeypatch):
    federation = start()
    federation.unplug("h2")
    waiting_for = phases.Phase.waiting_for

    def too_late(phase, *given):
        if phase.due is not None:
            phase._fusion.due = 0.0
        return waiting_for(phase, *given)

    monkeypatch.setattr(phases.Phase, "waiting_for", too_late)
    assert federation.ann.run("probe", Options(rounds=1)).result["sums"] == [TRUE_SUM.tolist()]


def test_the_selector_draws_nothing_from_disputed_scores(start, monkeypatch):
    federation, options = start(budget=Allowance(1e6)), Options(rounds=1, selects=True)
    assert federation.ann.run("private-probe", options, rho=1.0).checked_decryptions == Checks(1)
    lie(monkeypatch, federation, "h3", shifted)
    with pytest.raises(JobError, match=r"selector h1 refused to draw.*do not open to one sum"):
        federation.ann.run("private-probe", options, rho=1.0)


def findings(holders, threshold, answering, liars):
    """Every way that these liars can shift their sub-keys' partials by 0 or 1 alike, or all of them differently."""
    keepers = sharing.keepers(Cast(holders=holders, threshold=threshold).roster)
    for errors in [*np.eye(len(keepers)), np.ones(len(keepers)), 2.0 ** np.arange(len(keepers))]:

        def opening(quorum, errors=errors):
            used = [[name for name in quorum if name in names][-1] for names in keepers]
            return np.array([sum(error for error, name in zip(errors, used, strict=True) if name in liars)])

        yield examine(answering, threshold, opening, approximate=False)


@pytest.mark.parametrize(("threshold", "holders"), [(2, 3), (2, 4), (2, 6), (3, 4), (3, 5), (4, 5)])
def test_no_tolerated_set_of_liars_passes_a_wrong_sum_or_frames_another(threshold, holders):
    names = [f"h{number + 1}" for number in range(holders)]
    for answers in range(threshold + 1, holders + 1):
        for count in range(min(threshold - 1, answers - threshold) + 1):
            for liars in combinations(names[:answers], count):
                for finding in findings(holders, threshold, names[:answers], liars):
                    if finding.total is not None:
                        assert (finding.total.tolist(), finding.checked) == ([0], True)
                    assert finding.total is not None or (liars and not (threshold == 2 and answers >= 4))
                    assert set(finding.faulty) <= set(liars) or (finding.total is None and count > 1)


def test_three_of_five_stop_and_name_a_lone_liar():
    *_, last = findings(5, 3, ["h1", "h2", "h3", "h4", "h5"], ["h4"])
    assert (last.total, last.faulty) == (None, ("h4",))
