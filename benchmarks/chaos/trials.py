"""The jobs of a chaos run, and what makes one's answer wrong. Most take one round, so that a run can have many."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from coxveil import Federation, Plan, example
from coxveil_core.engine.outcome import Outcome
from coxveil_core.errors import JobError

AMPLE_SECONDS = 600.0
HASTY_SECONDS = 4.0
EPSILON = 50.0
MIN_ROSTER = 2
_COUNTS = Plan("counts").add("all", "count").add("high", "count", filters=["BMP6 > 0"])
_PAPER = (
    Plan("paper")
    .add("cohort", "describe", columns=["BMP6"])
    .add("model", "fit", formula=example.FORMULA, share=8)
    .add("scores", "describe", columns=["score"], use={"score": "model.risk"})
)
KINDS: dict[str, Callable[[Federation, float | None], Any]] = {
    "count": lambda federation, epsilon: federation.count(epsilon=epsilon),
    "plan of counts": lambda federation, epsilon: federation.plan_run(_COUNTS, epsilon=epsilon),
    "fit": lambda federation, epsilon: federation.fit(example.FORMULA, epsilon=epsilon),
    "plan with a model": lambda federation, epsilon: federation.plan_run(_PAPER, epsilon=epsilon),
}
_WEIGHTS = (45, 43, 8, 4)
# Where a private result keeps its figures, and by how many standard errors one may miss. A count's is all noise.
_FIGURES = (("coefficients", "estimate", 4), ("counts", "count", 6))


@dataclass
class Trial:
    """A hasty job's deadline is shorter than an outage, so it alone may fail."""

    kind: str
    private: bool = False
    hasty: bool = False
    roster: list[str] | None = None
    min_roster: int | None = None
    job: str = ""
    outcome: Outcome | None = None
    failure: str = ""
    seconds: float = 0.0

    @classmethod
    def draw(cls, rng: random.Random, sites: tuple[str, ...]) -> "Trial":
        trial = cls(rng.choices(list(KINDS), _WEIGHTS)[0], private=rng.random() < 0.6, hasty=rng.random() < 0.15)
        if trial.private and (luck := rng.random()) < 0.6:
            trial.roster, trial.min_roster = (rng.sample(sites, MIN_ROSTER), None) if luck < 0.3 else (None, MIN_ROSTER)
        return trial

    @property
    def plan(self) -> bool:
        return self.kind.startswith("plan")

    @property
    def deadline(self) -> float:
        return HASTY_SECONDS if self.hasty else AMPLE_SECONDS

    def attempt(self, federation: Federation) -> "Trial":
        federation.deadline, federation.roster, federation.min_roster = self.deadline, self.roster, self.min_roster
        federation.on_send = lambda job: setattr(self, "job", job)
        started = time.monotonic()
        try:
            self.outcome = KINDS[self.kind](federation, EPSILON if self.private else None).outcome
        except JobError as error:
            self.failure = str(error)
        self.seconds = time.monotonic() - started
        return self

    def wrong(self, exact: Callable[[str, tuple[str, ...]], Outcome]) -> str:
        """`exact` gives the answer to a kind of job on some sites, with no noise and no faults."""
        if self.seconds > self.deadline + 60:
            return f"it hung for {self.seconds:.0f} s"
        if self.outcome is None:
            named = "deadline" in self.failure or "aggregator did not answer" in self.failure
            return "" if self.hasty and named else f"it failed: {self.failure}"
        sites, absent = self.outcome.sites, self.outcome.absent_sites
        if sorted(self.roster or sites) != list(sites) or (absent and not (self.roster or self.min_roster)):
            return f"it ran on {', '.join(sites)}"
        for name, step in self.outcome.result["steps"].items() if self.plan else ():
            # A plan keeps the steps that were done by its deadline.
            if step["error"] and not (self.hasty and "deadline" in step["error"]):
                return f"its step {name} failed: {step['error']}"
        found, expected = self._results(self.outcome), self._results(exact(self.kind, sites))
        faults = (_gap(found[name], expected[name], private=self.private) for name in found)
        return next(filter(None, faults), "")

    def _results(self, outcome: Outcome) -> dict[str, Any]:
        if not self.plan:
            return {"": outcome.result}
        return {name: step["result"] for name, step in outcome.result["steps"].items() if not step["error"]}


def _gap(found: dict[str, Any], exact: dict[str, Any], *, private: bool) -> str:
    if not private:
        return "" if found == exact else "its answer differs from the calm run's"
    for table, figure, most in _FIGURES:
        for noisy, true in zip(found.get(table, ()), exact.get(table, ()), strict=True):
            if not (error := abs(noisy[figure] - true[figure]) / noisy["se"]) < most:
                return f"its answer is {error:.1f} standard errors from the exact one"
    return ""
