# Writes pbc.csv and answers.json. Run it in this folder: Rscript answers.R
# The rows are the Mayo Clinic trial in primary biliary cirrhosis (Fleming and Harrington, 1991; Therneau and
# Grambsch, 2000), as the R package survival ships them. They are dealt to three sites in turn.
suppressPackageStartupMessages({library(survival); library(mice); library(jsonlite)})

rows <- pbc[c("time", "status", "age", "edema", "bili", "albumin", "protime", "copper", "chol", "hepato", "stage")]
rows$age <- round(rows$age, 2)
rows$site <- pbc$id %% 3
write.csv(rows, "pbc.csv", row.names = FALSE, na = "")

# Coxveil's imputation models: the formula's scales, and each cause with the site's own cumulative hazard.
hazard <- function(cause) unsplit(lapply(split(rows, rows$site), function(site) {
  curve <- survfit(Surv(time, status == cause) ~ 1, site)
  curve$cumhaz[match(site$time, curve$time)]
}), rows$site)
scaled <- with(rows, data.frame(
  age, edema, bili = log(bili), albumin, protime = log(protime), copper = log(copper), chol = log(chol),
  hepato = factor(hepato), stage = factor(stage),
  death = 1 * (status == 2), death_hazard = hazard(2), transplant = 1 * (status == 1), transplant_hazard = hazard(1)
))
known <- c("age", "edema", "bili", "albumin")
scaled$adjusted_hazard <- unsplit(lapply(split(scaled, rows$site), function(site) {
  exposed <- site[site$death_hazard > 0, ]
  predict(glm(reformulate(c(known, "offset(log(death_hazard))"), "death"), poisson, exposed), site, type = "response")
}), rows$site)
methods <- c("norm", "logreg", "polyreg", "polyreg")
imputed <- mice(scaled, m = 100, maxit = 10, defaultMethod = methods, seed = 1, printFlag = FALSE)
fits <- lapply(complete(imputed, "all"), function(filled) coxph(
  Surv(time, death) ~ age + edema + bili + albumin + protime + copper + chol + hepato + as.numeric(stage) + strata(site),
  cbind(filled, rows[c("time", "site")])
))
pooled <- pool(fits, dfcom = fits[[1]]$nevent - 9)$pooled

# Rubin's rules alone, on the first five fits.
few <- fits[1:5]
rules <- pool(few, dfcom = 152)$pooled
estimates <- sapply(few, coef)

write_json(list(
  versions = list(mice = as.character(packageVersion("mice")), survival = as.character(packageVersion("survival"))),
  pbc = list(estimate = pooled$estimate, se = sqrt(pooled$t), fmi = pooled$fmi),
  rules = list(
    estimates = t(estimates), covariances = lapply(unname(few), vcov),
    estimate = rules$estimate, se = sqrt(rules$t), df = rules$df, fmi = rules$fmi,
    p = summary(pool(few, dfcom = 152))$p.value
  )
), "answers.json", digits = 12, auto_unbox = TRUE)
