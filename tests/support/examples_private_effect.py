"""Options that reach every statistic of the private effect, with each kind of weight, on the lymphoma example."""

from coxveil_core.analyses.effect.options import EffectOptions

_FORMULA = "Surv(time, status) ~ I(BMP6 > 0)"
EXAMPLES = [
    ("private-effect", EffectOptions(_FORMULA, "GCB_sig + IPI", "overlap", trim=1e-4, rmst=3.0)),
    ("private-effect", EffectOptions(f"{_FORMULA} + strata(IPI)", "LN_sig", pooled=True, stabilise=True)),
]
