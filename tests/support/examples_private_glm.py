"""Options that reach every statistic of the private GLM, in each family, on the lymphoma example."""

from coxveil_core.analyses.glm.options import GlmOptions

EXAMPLES = [
    ("private-glm", GlmOptions("status ~ BMP6 + IPI", "binomial")),
    ("private-glm", GlmOptions("abs(BMP6) ~ GCB_sig + offset(0.1 * LN_sig)", "poisson", where="GCB_sig < 1")),
    ("private-glm", GlmOptions("BMP6 ~ LN_sig * IPI", "gaussian")),
]
