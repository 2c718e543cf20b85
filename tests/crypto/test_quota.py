"""A CKKS key answers no more than its flooding is sized for."""

import pytest

from coxveil_core.errors import RefusalError
from coxveil_keyholder.quota import Quota
from coxveil_keyholder.store import KeyStore


def test_a_quota_survives_a_restart_and_starts_afresh_with_a_new_key(tmp_path):
    store = KeyStore(tmp_path / "keys.db")
    quota = Quota(store, b"key", 1000)
    for _ in range(1000):
        quota.take(1)
    with pytest.raises(RefusalError, match="coxveil study rotate"):
        quota.take(1)
    store.close()

    store = KeyStore(tmp_path / "keys.db")
    with pytest.raises(RefusalError, match="1,000 decryptions"):
        Quota(store, b"key", 1000).take(1)
    Quota(store, b"next key", 1000).take(1000)
    store.close()
