"""Posterior sampling."""

from collections.abc import Mapping

from coxveil.analyst.analyses.cox import FIT
from coxveil.analyst.api.base import Analyses
from coxveil.analyst.command import Arguments, Columns, Command, OrRehearsed, Request, Spending, Tables
from coxveil.analyst.views.posterior import Posterior
from coxveil_core.analyses.cox.options import Ties
from coxveil_core.analyses.sample import analysis
from coxveil_core.analyses.sample.options import Baseline
from coxveil_core.errors import InputError
from coxveil_core.numerics.inference import LEVEL


def sample(
    self: Analyses,
    formula: str,
    *,
    sigma: float | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    where: str | None = None,
    prior_sd: float = 10.0,
    priors: Mapping[str, tuple[float, float]] | None = None,
    chains: int | None = None,
    steps: int | None = None,
    warmup: int | None = None,
    ties: Ties | None = None,
    baseline: Baseline | None = None,
    level: float = LEVEL,
    rehearse: int | None = None,
) -> Posterior | OrRehearsed:
    """Sample the posterior of the log hazard ratios from noisy sums. Give either sigma or epsilon.

    With sigma, the target is the Cox partial-likelihood posterior, and nothing is protected. With epsilon, it is
    that of a model with a piecewise or constant baseline, and the draws are differentially private.
    """
    return self._run(SAMPLE, locals())


class Sample(Command[Posterior]):
    result, exact, private = Posterior, analysis.SAMPLE, analysis.PRIVATE_SAMPLE
    files = (*Command.files, "draws")
    usage = (
        "'Surv(time, status) ~ age + sex' --local sites/ --sigma 1 --plot traces.png",
        "'Surv(time, status) ~ age + sex' --epsilon 4 --prior age=0,0.1 --draws draws.json",
    )

    def request(self, values: Arguments, spending: Spending, columns: Columns) -> Request:
        if ("sigma" in values) == (spending.epsilon is not None):
            raise InputError(
                "Give either ε (--epsilon) for a private posterior, or σ (--sigma) for the Cox posterior with no "
                "guarantee, and not both."
            )
        if spending.epsilon is not None and (misplaced := self.misplaced(values, "private")):
            raise InputError(f"You can give {', '.join(misplaced)} only with σ. Leave that out.")
        return super().request(values, spending, columns)

    def reference(self, values: Arguments, tables: Tables, columns: Columns) -> tuple[Request, Tables] | None:
        """The exact Cox fit, since the other sampler is noisy too."""
        model = {name: values[name] for name in values.keys() & {"formula", "where", "level"}}
        return FIT.reference({**model, "pooled": values.get("baseline") == "constant"}, tables, columns)


SAMPLE = Sample(sample)
COMMANDS = [SAMPLE]
