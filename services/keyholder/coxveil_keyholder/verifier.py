"""The verifier's part: it takes on jobs, and passes each one's messages to a replay of its driver."""

from coxveil_core.errors import RefusalError
from coxveil_core.wire import messages as m
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.party import Party
from coxveil_keyholder.replay import Engagement, Replay
from coxveil_keyholder.store import KeyStore

_REPLAYS = 16
"""Those kept in memory. Any other starts again from its transcript when it is next needed."""


class Verifier:
    def __init__(self, party: Party, store: KeyStore) -> None:
        self._party, self._store = party, store
        self._replays: dict[str, Replay] = {}

    def on_engage(self, signed: Signed[m.Engage]) -> None:
        party = self._party
        if party.roster.verifier != party.name:
            raise RefusalError("role", f"{party.name} is not the study's verifier.")
        try:
            job = Engagement.of(signed.message, party.study).job.message
        except RefusalError as refusal:
            party.refuse(signed.message.job_id, 0, RefusalError("verification", str(refusal)))
            return
        if not self._store.is_closed(job.id):
            self._store.transcripts.engage(job.id, job.expires, signed.message)
            party.send(party.roster.aggregator, m.Followed(job.id, 0))

    def on_review(self, signed: Signed[m.Review | m.Conclude]) -> None:
        message = signed.message
        if not self.deliver(message.job_id, signed) and not self._store.is_closed(message.job_id):
            cause = "It has no record of the job, as after a restore of its key store. Submit the job again."
            self._party.refuse(message.job_id, message.round, RefusalError("verification", cause))

    def deliver(self, job_id: str, signed: Signed[m.Message]) -> bool:
        """False unless this party verifies that job."""
        replay = self._replays.pop(job_id, None)
        if replay is None or not replay.is_alive():
            if (engage := self._store.transcripts.engagement(job_id)) is None:
                return False
            try:
                engagement = Engagement.of(engage, self._party.study)
            except RefusalError:  # the study has been amended since
                return False
            replay = Replay(self._party, self._store.transcripts, engagement)
            replay.start()
        self._replays[job_id] = replay
        replay.deliver(signed)
        if len(self._replays) > _REPLAYS:
            self.stop(next(iter(self._replays)))
        return True

    def stop(self, job_id: str) -> None:
        if (replay := self._replays.pop(job_id, None)) is not None:
            replay.interrupt()

    def close(self) -> None:
        for replay in self._replays.values():
            replay.interrupt()
        for replay in self._replays.values():
            replay.join(timeout=5)
