"""Options that reach every private statistic of the sampler on the lymphoma example."""

from coxveil_core.analyses.sample.options import PrivateSampleOptions

EXAMPLES = [
    ("private-sample", PrivateSampleOptions(formula="Surv(time, status) ~ BMP6 + strata(IPI)", chains=3, steps=10)),
    (
        "private-sample",
        PrivateSampleOptions(formula="Surv(time, status) ~ IPI + LN_sig", baseline="constant", chains=3, steps=10),
    ),
]
