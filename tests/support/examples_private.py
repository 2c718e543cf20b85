"""Options for the lymphoma example that reach every statistic of the private Cox fit, and a validation with knots."""

from coxveil import example
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.validate.options import ValidateOptions

_SPLINE = "ns(BMP6, df = 2)"
EXAMPLES = [
    ("private-cox", CoxOptions(example.FORMULA)),
    ("private-cox", CoxOptions("Surv(time, status) ~ BMP6 + LN_sig", zph="rank")),
    ("private-cox", CoxOptions("Surv(time, status) ~ BMP6 + strata(IPI)", baseline=True, times=(1, 5))),
    (
        "private-cox",
        CoxOptions("Surv(time, status) ~ BMP6 + offset(LN_sig) + strata(IPI)", where="GCB_sig < 1", pooled=True),
    ),
    (
        "private-validate",
        ValidateOptions(
            f"Surv(time, status) ~ {_SPLINE}",
            coefficients={f"{_SPLINE}1": 0.5, f"{_SPLINE}2": -0.3},
            knots={_SPLINE: (-1.5, 0.0, 2.0)},
            baseline=(0.6,),
            times=(3.0,),
        ),
    ),
]
