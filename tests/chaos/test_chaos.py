import pytest

from benchmarks.chaos.run import run_chaos


@pytest.mark.broker
def test_jobs_and_ledgers_survive_one_fault_of_each_kind(rabbitmq):
    verdict = run_chaos(jobs=10, seed=1)
    assert verdict.problems == []
    assert len(verdict.faults) == 7 and sum(trial.outcome is not None for trial in verdict.trials) >= 3
