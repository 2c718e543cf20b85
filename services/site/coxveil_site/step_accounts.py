"""What each step of an open plan has spent. It is in the ledger's file, and is written in a charge's transaction."""

from collections.abc import Collection, Mapping

from coxveil_core.errors import RefusalError
from coxveil_core.kernel.allotment import StepSpending, spending_after
from coxveil_core.kernel.bundle import parts_of
from coxveil_core.kernel.query import Query
from coxveil_core.kernel.steps import Node
from coxveil_core.storage import Database


class StepAccounts:
    def __init__(self, db: Database) -> None:
        self._db = db

    def after(self, job_id: str, root: Node, query: Query, rho: float, honest_sites: int) -> dict[str, StepSpending]:
        """Refuses a round that any of its steps cannot afford, or that returns to a step which the site declined."""
        if not root.allotted:
            return {}
        rows = self._db.rows("SELECT step, rounds, rho, declined FROM step_accounts WHERE job = ?", job_id)
        asked = {part.step for part in parts_of(query, len(root.scope.sites))}
        for step in (step for step, _, _, declined in rows if declined and step in asked):
            raise RefusalError("policy", f"Its policy has already refused the step {step!r}.")
        spent = {step: StepSpending(rounds, used) for step, rounds, used, _ in rows}
        return spending_after(root, query, spent, rho, honest_sites)

    def record(self, job_id: str, spent: Mapping[str, StepSpending], declined: Collection[str]) -> None:
        for step, spending in spent.items():
            self._db.run(
                "INSERT INTO step_accounts VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (job, step) "
                "DO UPDATE SET rounds = ?3, rho = ?4, declined = max(declined, ?5)",
                *(job_id, step, spending.rounds, spending.rho, step in declined),
            )
