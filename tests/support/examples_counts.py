"""Options that reach every private statistic of curves, counts, tables and selection on the lymphoma example."""

from coxveil_core.analyses.count.options import PrivateCountOptions
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.describe.options import DescribeOptions
from coxveil_core.analyses.select.options import CutPoint, Quantile, Rule, SelectOptions
from coxveil_core.study.model import ModelSpec

_OUTCOME = "Surv(time, status)"

EXAMPLES = [
    ("private-km", CurveOptions(model=ModelSpec(f"{_OUTCOME} ~ IPI", where="BMP6 > -1"))),
    ("private-count", PrivateCountOptions(filters=("BMP6 > 0", "status == 1"), by=("IPI",))),
    ("private-count", PrivateCountOptions(by=("time",), mechanism="laplace")),
    ("private-describe", DescribeOptions(by=("IPI",), where="BMP6 > -1")),
    ("select", SelectOptions(Rule(outcome=_OUTCOME, at=5, rules=('IPI == "High"', "BMP6 > 0"), metric="balanced"))),
    ("select", SelectOptions(CutPoint(outcome=_OUTCOME, at=3, column="LN_sig"), where='IPI != "Low"')),
    ("select", SelectOptions(Quantile(column="BMP6", probability=0.25, candidates=(-1, 0, 1)))),
]
