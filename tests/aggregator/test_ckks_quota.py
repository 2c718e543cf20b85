"""Key holders count their CKKS decryptions, across restarts."""

import pytest

from coxveil_core.errors import JobError
from coxveil_keyholder import service
from tests.support.probe import Options


def test_holders_refuse_once_their_ckks_key_is_used_up_and_still_open_other_sums(start, monkeypatch):
    monkeypatch.setattr(service, "decryptions_for_each_holder", lambda _roster: 3)
    federation = start()
    federation.ann.run("probe", Options(approximate=True, rounds=2))
    for holder in ("h1", "h2", "h3"):
        federation.restart(holder)
    with pytest.raises(JobError, match="coxveil study rotate"):
        federation.ann.run("probe", Options(approximate=True, rounds=2), deadline=20)
    assert federation.ann.run("probe", Options()).result["sums"]
