# Records R's predictions from models of ../cox/cohort.csv. Run in this folder: Rscript answers.R
library(survival)
library(splines)
library(rms)
cohort <- read.csv("../cox/cohort.csv", stringsAsFactors = TRUE)
cohort$id <- paste(cohort$site, cohort$id)
new <- read.csv("patients.csv")
times <- c(0.5, 3, 8, 15)
control <- coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 50)

survival_of <- function(fit, rows, at = times) {
  curves <- lapply(seq_len(nrow(rows)), function(row) summary(survfit(fit, rows[row, ]), times = at, extend = TRUE))
  part <- function(name) unlist(lapply(curves, `[[`, name))
  list(estimate = part("surv"), se = part("std.err"), ci_low = part("lower"), ci_high = part("upper"))
}

cox <- function(formula, site = NULL, ...) {
  model <- as.formula(paste(formula, if (!is.null(site)) "+ strata(site)"))
  fit <- do.call(coxph, list(model, cohort, control = control, model = TRUE, ...))
  rows <- cbind(new, site = if (is.null(site)) "east" else site, id = 1)
  lp <- predict(fit, rows, type = "lp", se.fit = TRUE, reference = "zero")
  # predict.coxph takes the fitted rows' mean off an offset, even against zero.
  shift <- if (grepl("offset", formula)) mean(model.offset(fit$model)) else 0
  list(
    formula = formula, site = site, options = list(...), lp = list(estimate = unname(lp$fit) + shift, se = unname(lp$se.fit)),
    risk = unname(predict(fit, rows, type = "risk", reference = "zero")) * exp(shift), survival = survival_of(fit, rows)
  )
}

regression <- function(formula, family) {
  fit <- glm(as.formula(formula), family, cohort, control = glm.control(epsilon = 1e-14))
  fit <- glm(as.formula(formula), family, cohort, start = coef(fit))
  scale <- function(type) with(predict(fit, new, type = type, se.fit = TRUE), list(estimate = unname(fit), se = unname(se.fit)))
  interval <- if (family == "gaussian") predict(lm(as.formula(formula), cohort), new, interval = "confidence")
  list(formula = formula, family = family, link = scale("link"), response = scale("response"), low = unname(interval[, "lwr"]))
}

# The usual recipe: split the rows, and let a term interact with the period.
changing <- function(formula, site = NULL, entry = FALSE, robust = FALSE) {
  rows <- cbind(cohort, row = seq_len(nrow(cohort)), since = if (entry) cohort$tied_entry else 0)
  split <- survSplit(Surv(since, tied, status) ~ ., rows, cut = c(3, 6, 9), episode = "period")
  coded <- function(rows) with(rows, cbind(
    age * (period <= 2), age * (period > 2),
    do.call(cbind, lapply(list(1, 2:3, 4), function(within) cbind(arm == "b", arm == "c") * (period %in% within))), dose
  ))
  split$x <- coded(split)
  model <- as.formula(paste("Surv(since, tied, status) ~ x", if (!is.null(site)) "+ strata(site)"))
  fit <- do.call(coxph, c(list(model, split, control = control, model = TRUE), if (robust) list(cluster = split$row)))
  steps <- diag(9)[3:6, ] - diag(9)[5:8, ]
  survival_at <- function(beta) {
    fixed <- do.call(coxph, list(model, split, init = beta, iter.max = 0, model = TRUE))
    fixed$var[] <- 0
    curves <- lapply(seq_len(nrow(new)), function(row) {
      path <- data.frame(new[row, ], since = c(0, 3, 6, 9), tied = c(3, 6, 9, 20), status = 0, period = 1:4, who = 1, row.names = NULL)
      path$x <- coded(path)
      path$site <- site
      summary(survfit(fixed, path, id = who), times = times, extend = TRUE)
    })
    sapply(c("surv", "std.err"), function(name) unlist(lapply(curves, `[[`, name)))
  }
  # survfit's errors are wrong once a patient's terms change (some exceed 1), so the coefficients' part is found by differences.
  at <- survival_at(coef(fit))
  slopes <- apply(1e-6 * diag(9), 1, function(move) survival_at(coef(fit) + move)[, 1] - survival_at(coef(fit) - move)[, 1]) / 2e-6
  list(
    formula = formula, site = site, robust = robust, estimate = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))),
    loglik = fit$loglik[2], concordance = unname(fit$concordance["concordance"]),
    arm_test = drop(t(steps %*% coef(fit)) %*% solve(steps %*% vcov(fit) %*% t(steps), steps %*% coef(fit))),
    survival = list(estimate = at[, 1], se = sqrt(at[, 2]^2 + rowSums(slopes %*% vcov(fit) * slopes)))
  )
}

fine_gray <- function() {
  rows <- cbind(cohort, row = seq_len(nrow(cohort)), state = factor(cohort$cause))
  long <- do.call(rbind, lapply(split(rows, rows$site), function(own) finegray(Surv(untied, state) ~ age + arm + site + row, own)))
  fit <- coxph(Surv(fgstart, fgstop, fgstatus) ~ age + arm + strata(site), long, weights = fgwt, cluster = row, control = control, model = TRUE)
  with(survival_of(fit, cbind(new, site = "east"), 4 * times), list(estimate = 1 - estimate, se = se, ci_low = 1 - ci_high, ci_high = 1 - ci_low))
}

# The Wald test of non-linearity, by rms, and the curve against the middle knot.
spline <- function() {
  knots <- c(40, 55, 60, 68, 80)
  fit <- cph(Surv(tied, status) ~ rcs(age, c(40, 55, 60, 68, 80)) + arm, cohort, eps = 1e-12, tol = 1e-14)
  curve <- contrast(fit, list(age = c(40, 50, 80), arm = "a"), list(age = 60, arm = "a"))
  list(knots = knots, tests = unname(anova(fit)[1:2, "Chi-Square"]), estimate = unname(curve$Contrast), ci_low = unname(curve$Lower))
}

answers <- list(
  times = times,
  spline = spline(),
  fine_gray = fine_gray(),
  periods = list(
    by_site = changing("Surv(tied, status) ~ age + arm + dose", "north"),
    pooled_robust = changing("Surv(tied, status) ~ age + arm + dose", robust = TRUE),
    start = changing("Surv(tied_entry, tied, status) ~ age + arm + dose", entry = TRUE)
  ),
  cox = list(
    by_site = cox("Surv(tied, status) ~ age + arm * sex + log(marker + 1)", "north"),
    pooled = cox("Surv(tied, status) ~ age + arm + marker"),
    breslow_strata = cox("Surv(tied, status) ~ age + arm + strata(sex)", ties = "breslow"),
    offset = cox("Surv(tied, status) ~ age + offset(dose)"),
    spline = cox("Surv(untied, status) ~ ns(age, df = 3) + arm", "west"),
    start_cluster = cox("Surv(tied_entry, tied, status) ~ age + arm + cluster(id)", "east")
  ),
  glm = list(
    binomial = regression("status ~ ns(age, df = 3) + arm * sex", "binomial"),
    poisson = regression("copies ~ age + arm + offset(dose)", "poisson"),
    gaussian = regression("untied ~ age + arm + log(marker + 1)", "gaussian")
  )
)
jsonlite::write_json(answers, "answers.json", auto_unbox = TRUE, digits = 12, null = "null", na = "null")
