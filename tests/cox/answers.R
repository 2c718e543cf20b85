# Simulates cohort.csv and records R's answers on it. Run in this folder: Rscript answers.R
library(survival)
set.seed(20)
n <- 260
cohort <- data.frame(
  site = sample(c("east", "north", "west"), n, TRUE, c(0.5, 0.3, 0.2)),
  id = sample(150, n, TRUE),
  age = round(rnorm(n, 60, 10)),
  marker = round(rlnorm(n), 1),
  arm = sample(c("a", "b", "c"), n, TRUE),
  sex = sample(c("f", "m"), n, TRUE),
  dose = round(runif(n, -1, 1), 2),
  share = round(runif(n, 0.2, 3), 2),
  copies = sample(3, n, TRUE)
)
risk <- with(cohort, exp(0.04 * (age - 60) + 0.2 * marker - 0.6 * (arm == "b") + 0.5 * dose + 0.4 * (site == "west")))
order <- rank(rexp(n, risk))
cohort$untied <- sort(sample(1000, n))[order] / 10
cohort$tied <- ceiling(cohort$untied / 5)
late <- runif(n) * rbinom(n, 1, 0.6)
cohort$untied_entry <- floor(late * cohort$untied * 10) / 10
cohort$tied_entry <- floor(late * cohort$tied)
cohort$cause <- sample(0:2, n, TRUE, c(0.3, 0.4, 0.3))
cohort$status <- as.integer(cohort$cause > 0)
cohort$marker[sample(n, 9)] <- NA
write.csv(cohort, "cohort.csv", row.names = FALSE, quote = FALSE, na = "")

models <- list(
  efron = list(),
  breslow = list(ties = "breslow"),
  strata = list(extra = "strata(sex)"),
  offset = list(extra = "offset(dose)"),
  whole_weights = list(weights = "copies"),
  fractional_weights = list(weights = "share"),
  robust = list(robust = TRUE),
  cluster = list(extra = "cluster(id)", ties = "breslow", weights = "share"),
  start = list(start = TRUE),
  start_robust = list(start = TRUE, robust = TRUE),
  everything = list(start = TRUE, extra = c("strata(sex)", "cluster(id)"), weights = "share"),
  ridge = list(ridge = 8),
  ridge_unscaled = list(ridge = 8, ridge_scale = FALSE, start = TRUE),
  filter = list(where = "age >= 52 & arm != \"c\" | sex == \"m\""),
  cause = list(cause = TRUE)
)
profile <- data.frame(age = 55, marker = 2, arm = "b", sex = "m", dose = 0.3)
control <- coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 50)

answer <- function(model, scale, pooled) {
  rows <- cohort[!is.na(cohort$marker), ]
  if (!is.null(model$where)) rows <- rows[eval(str2lang(model$where), rows), ]
  rows$id <- paste(rows$site, rows$id)
  rows$armb <- as.integer(rows$arm == "b")
  rows$armc <- as.integer(rows$arm == "c")
  rows$w <- if (is.null(model$weights)) 1 else as.numeric(rows[[model$weights]])
  penalised <- !is.null(model[["ridge"]])
  entry <- if (isTRUE(model$start)) paste0(scale, "_entry")
  response <- function(event) sprintf("Surv(%s)", paste(c(entry, scale, event), collapse = ", "))
  stratified <- c(if (!pooled) "site", if ("strata(sex)" %in% model$extra) "sex")
  fit_of <- function(terms) {
    side <- c(terms, setdiff(model$extra, "strata(sex)"))
    if (length(stratified)) side <- c(side, sprintf("strata(%s)", paste(stratified, collapse = ", ")))
    if (isTRUE(model$start) && isTRUE(model$robust)) side <- c(side, "cluster(id)")
    formula <- reformulate(side, response(if (isTRUE(model$cause)) "cause == 2" else "status"))
    ties <- if (is.null(model$ties)) "efron" else model$ties
    do.call(coxph, list(formula, rows, weights = quote(w), ties = ties, robust = model$robust, control = control, x = TRUE))
  }
  terms <- c("age", "log(marker)", "arm")
  fit <- fit_of(if (!penalised) terms else sprintf(
    "ridge(age, log(marker), armb, armc, theta = %g, scale = %s)", model$ridge, is.null(model$ridge_scale)
  ))
  # cox.zph wants the penalty as a matrix. It would recycle the vector that ridge() leaves into the other cells.
  if (penalised) fit$coxlist2$second <- diag(fit$coxlist2$second, 4)
  clustered <- "cluster(id)" %in% model$extra || (isTRUE(model$start) && isTRUE(model$robust))
  within <- do.call(paste, rows[unique(c("site", stratified))])
  # Rounding restores the ties between equal rows.
  pairs <- concordancefit(fit$y, round(fit$linear.predictors, 9), within, rows$w,
                          cluster = if (clustered) rows$id, reverse = TRUE)
  times <- c(0, 2, 7.5, 15) * if (scale == "tied") 1 else 5
  curve <- survfit(fit, cbind(profile, site = "north", armb = 1, armc = 0))
  steps <- summary(curve, times = times, extend = TRUE)
  options <- model[intersect(names(model), c("ties", "weights", "robust", "ridge", "ridge_scale", "where"))]
  event <- if (isTRUE(model$cause)) "cause == \"death\"" else "status"
  list(
    options = c(options, list(formula = paste(response(event), "~", paste(c(terms, model$extra), collapse = " + ")),
                              pooled = pooled)),
    n = fit$n, events = fit$nevent, estimate = unname(coef(fit)), covariance = c(fit$var), naive = c(fit$naive.var),
    loglik = fit$loglik, df = if (penalised) fit$df else 4, wald = fit$wald.test, score = fit$score,
    robust_score = fit$rscore,
    concordance = unname(c(pairs$concordance, sqrt(pairs$var), colSums(rbind(pairs$count))[1:3])),
    zph = lapply(c(identity = "identity", log = "log", km = "km", rank = "rank"),
                 function(transform) unname(cox.zph(fit, transform)$table[, c("chisq", "p")])),
    nested = if (!penalised) fit_of("log(marker)")$loglik[2],
    times = times, survival = c(steps$surv, steps$std.err, steps$lower, steps$upper),
    jumps = sum(curve$n.event > 0), last_hazard = max(curve$cumhaz)
  )
}

lines <- character()
for (name in names(models)) for (scale in c("tied", "untied")) for (pooled in c(FALSE, TRUE)) {
  found <- Filter(Negate(is.null), answer(models[[name]], scale, pooled))
  label <- paste(name, scale, if (pooled) "pooled" else "stratified", sep = "-")
  lines <- c(lines, sprintf("\"%s\": %s", label, jsonlite::toJSON(found, digits = I(12), auto_unbox = TRUE)))
}
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "answers.json")
