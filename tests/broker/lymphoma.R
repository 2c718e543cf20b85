# Records R's fit of the example, with a stratum for each site. Run in this folder: Rscript lymphoma.R
library(survival)
files <- list.files("../../src/coxveil/example/sites", full.names = TRUE)
cohort <- do.call(rbind, lapply(files, function(file) cbind(read.csv(file), site = file)))
fit <- coxph(
  Surv(time, status) ~ GCB_sig + LN_sig + Prolif_sig + BMP6 + MHC2_sig + strata(site), cohort,
  control = coxph.control(eps = 1e-12, toler.chol = 1e-13)
)
answer <- list(estimate = coef(fit), se = sqrt(diag(vcov(fit))), loglik = fit$loglik[2], n = fit$n, events = fit$nevent)
jsonlite::write_json(answer, "lymphoma.json", auto_unbox = TRUE, digits = NA, pretty = TRUE)
