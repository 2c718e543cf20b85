"""Results as an analyst would hold them, from rehearsals, which skip only the encryption."""

from coxveil.analyst.arguments import as_json, every_option
from coxveil.analyst.views.loading import result_of
from coxveil_core.engine.outcome import Outcome, Privacy
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.kernel import zcdp


def result(analysis, options, columns, tables, epsilon=None, seed=0):
    rho = 0.0 if epsilon is None else zcdp.rho_of(epsilon, 1e-5)
    values, sums = Rehearsal(analysis, options, columns, tables).run(rho=rho, seed=seed)
    outcome = Outcome(
        job="",
        study="test",
        fingerprint="",
        sites=tuple(tables),
        analysis=analysis.name,
        options=every_option(options),
        result=as_json(values),
        rounds=sums.rounds,
        privacy=epsilon and Privacy(epsilon, 1e-5, rho, sums.spent, len(tables), None),
        receipts=(),
        finished=0.0,
        columns=dict(columns),
    )
    return result_of(outcome)
