# Simulates cohort.csv and records R's answers on it. Run in this folder: Rscript answers.R
library(sandwich)
set.seed(13)
n <- 300
cohort <- data.frame(
  site = sample(c("east", "north", "west"), n, TRUE, c(0.5, 0.3, 0.2)),
  id = sample(60, n, TRUE),
  age = round(rnorm(n, 60, 10)),
  marker = round(rlnorm(n), 1),
  arm = sample(c("a", "b", "c"), n, TRUE),
  years = round(rlnorm(n, 1, 1.2), 2) + 0.01,
  share = round(runif(n, 0.2, 3), 2),
  trials = sample(8, n, TRUE)
)
eta <- with(cohort, 0.04 * (age - 60) + 0.2 * pmin(marker, 5) - 0.6 * (arm == "b") + 0.4 * (site == "west"))
cohort$died <- rbinom(n, 1, plogis(eta - 1))
cohort$cured <- rbinom(n, cohort$trials, plogis(eta))
cohort$visits <- rpois(n, cohort$years * exp(eta - 1))
cohort$score <- round(50 + 10 * eta + rnorm(n, sd = 3 + cohort$marker), 1)
cohort$cells <- rpois(n, exp(12 + 6 * eta))
cohort$marker[sample(n, 9)] <- NA
write.csv(cohort, "cohort.csv", row.names = FALSE, quote = FALSE, na = "")

responses <- c(binomial = "died", poisson = "visits", gaussian = "score")
variants <- list(
  plain = list(),
  offset = list(extra = "offset(log(years))"),
  weights = list(weights = "share"),
  robust = list(robust = TRUE, weights = "share", extra = "offset(log(years))"),
  cluster = list(cluster = TRUE, weights = "share"),
  sites = list(site_intercepts = TRUE),
  everything = list(site_intercepts = TRUE, cluster = TRUE, extra = "offset(log(years))", where = "age > 50"),
  aliased = list(extra = "I(2 * age - marker)"),
  interaction = list(extra = c("age:arm", "I(age^2)")),
  intercept_only = list(terms = "1")
)
models <- list(
  "binomial proportion" = list(family = "binomial", response = "I(cured / trials)", weights = "trials"),
  "binomial test" = list(family = "binomial", response = "score > 55"),
  "poisson large counts" = list(family = "poisson", response = "cells"),
  "poisson steep" = list(family = "poisson", response = "cells", terms = "age", robust = TRUE)
)
for (family in names(responses)) for (name in names(variants)) {
  models[[paste(family, name)]] <- c(variants[[name]], family = family, response = responses[[family]])
}

answer <- function(model) {
  rows <- if (is.null(model$where)) cohort else subset(cohort, eval(str2lang(model$where)))
  rows$w <- if (is.null(model$weights)) 1 else rows[[model$weights]]
  terms <- c(if (is.null(model$terms)) c("age", "marker", "arm") else model$terms, model$extra)
  formula <- function(terms) paste(model$response, "~", paste(terms, collapse = " + "))
  by_site <- isTRUE(model$site_intercepts)
  # Started again from its own answer, so that the covariance is taken at the estimate.
  refit <- function(terms) {
    control <- glm.control(1e-11, 100)
    first <- suppressWarnings(glm(as.formula(formula(terms)), model$family, rows, w, control = control))
    start <- replace(coef(first), is.na(coef(first)), 0)
    suppressWarnings(glm(as.formula(formula(terms)), model$family, rows, w, start = start, control = control))
  }
  fit <- refit(c(if (by_site) "0 + site", terms))
  used <- rows[rownames(model.frame(fit)), ]
  covariance <- if (isTRUE(model$cluster)) {
    vcovCL(fit, paste(used$site, used$id))
  } else if (isTRUE(model$robust)) sandwich(fit) else vcov(fit)
  list(
    options = c(
      formula = formula(c(terms, if (isTRUE(model$cluster)) "cluster(id)")),
      model[intersect(names(model), c("family", "weights", "where", "robust", "site_intercepts"))]
    ),
    terms = I(sub("^site", "(Intercept) ", names(coef(fit)))),
    estimates = I(unname(coef(fit))),
    covariance = unname(covariance),
    p = I(unname(p_values(fit, covariance, !isTRUE(model$cluster) && !isTRUE(model$robust)))),
    n = nobs(fit),
    deviance = deviance(fit),
    null_deviance = if (by_site) refit(terms)$null.deviance else fit$null.deviance,
    df_residual = df.residual(fit)
  )
}
p_values <- function(fit, covariance, model_based) {
  if (model_based) coef(summary(fit))[, 4] else 2 * pnorm(-abs(coef(fit)) / sqrt(diag(covariance)))
}
lines <- vapply(models, function(model) jsonlite::toJSON(answer(model), digits = 12, auto_unbox = TRUE, na = "null"), "")
writeLines(c("{", paste0('"', names(lines), '": ', lines, c(rep(",", length(lines) - 1), "")), "}"), "answers.json")
