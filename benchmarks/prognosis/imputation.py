"""Twenty imputations of a Cox model, against mice and coxph with the same imputation models."""

from benchmarks.prognosis.bench import FORMULA, Bench
from coxveil_core.analyses.cox.options import CoxOptions

MISSING = 0.3
_MICE = """
rows$hazard <- unsplit(lapply(split(rows, rows$site), function(site) nelsonaalen(site, time, status)), rows$site)
used <- rows[c(all.vars(model)[-1], "hazard")]
imputed <- mice(used, m = 20, maxit = 10, method = ifelse(colSums(is.na(used)) > 0, "norm", ""), printFlag = FALSE)
by_site <- update(model, . ~ . + strata(site))
fits <- lapply(complete(imputed, "all"), function(filled) coxph(by_site, cbind(filled, rows[c("time", "site")])))
pool(fits, dfcom = sum(rows$status) - 20)
"""


def measure(bench: Bench) -> None:
    bench.run("fit --impute 20", "cox", CoxOptions(FORMULA, impute=20), seconds=120)
    bench.in_r("mice, coxph and pool", "mice", _MICE)
