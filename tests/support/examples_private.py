"""Options that reach every statistic of the private Cox fit on the lymphoma example."""

from coxveil import example
from coxveil_core.analyses.cox.options import CoxOptions

EXAMPLES = [
    ("private-cox", CoxOptions(example.FORMULA)),
    (
        "private-cox",
        CoxOptions("Surv(time, status) ~ BMP6 + offset(LN_sig) + strata(IPI)", where="GCB_sig < 1", pooled=True),
    ),
]
