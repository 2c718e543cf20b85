"""The coordinator's side of sending a change through the broker."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from coxveil.operator.enrolment.coordinator import Coordinator
from coxveil_core.errors import CoxveilError
from coxveil_core.study.study import Study


def deliver(coordinator: Coordinator, studies: Sequence[Study]) -> None:
    """A closing leaves the broker as it is, since the update would delete the queues in which its notices wait."""
    if not any(study.roster.closed for study in studies):
        try:
            update_broker(coordinator)
        except CoxveilError:
            with suppress(CoxveilError):
                _post(coordinator, studies)  # a revocation must reach the parties all the same
            raise
    _post(coordinator, studies)


def update_broker(coordinator: Coordinator) -> bool:
    """Run the coordinator's own command. False if it has given none."""
    if not (command := coordinator.settings.apply_with):
        return False
    environment = os.environ | {"COXVEIL_BROKER_FOLDER": str(coordinator.broker_folder.absolute())}
    if status := subprocess.run(command, shell=True, env=environment).returncode:
        raise CoxveilError(f"The broker was not updated: the command of --apply-with ended with status {status}.")
    return True


def _post(coordinator: Coordinator, studies: Sequence[Study]) -> None:
    from coxveil_core.wire.amqp import post_notices

    for study in studies:
        post_notices(coordinator.endpoint(study), coordinator.notices(study))
