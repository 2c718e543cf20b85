# Writes survfit.json: simulated cohorts, and R's curves and log-rank tests for them.
# Run it in this folder with: Rscript survfit.R
library(survival)
set.seed(20)

simulate <- function(n, digits) {
  arm <- sample(c("a", "b", "c"), n, TRUE)
  step <- 10^-digits
  ticks <- ceiling(pmin(rexp(n, c(a = 0.2, b = 0.35, c = 0.5)[arm]), 9) / step)
  if (digits > 1) ticks <- ticks + rank(ticks, ties.method = "first")
  cause <- sample(0:2, n, TRUE, c(0.3, 0.45, 0.25))
  data.frame(
    id = seq_len(n), start = round(floor(runif(n)^3 * ticks) * step, digits), time = round(ticks * step, digits),
    status = as.integer(cause > 0), cause = cause, arm = factor(arm), sex = factor(sample(c("f", "m"), n, TRUE)),
    age = sample(30:80, n, TRUE), w = round(runif(n, 0.3, 3), 2), k = sample(1:3, n, TRUE)
  )
}
cohorts <- list(tied = simulate(70, 0), tenths = simulate(50, 1), untied = simulate(50, 3))
stopifnot(!anyDuplicated(cohorts$untied$time))
cohorts$tied$arm[c(3, 9)] <- NA
# Deaths at time zero, and curves that rest at exactly one half, end there, or end at zero.
cohorts$edges <- data.frame(
  id = 1:12, time = c(0, 2, 5, 8, 1, 3, 4, 9, 0, 0, 6, 7), status = c(1, 1, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0),
  arm = factor(rep(c("a", "b", "c"), each = 4))
)
visits <- survSplit(Surv(start, time, status) ~ ., cohorts$tenths, cut = c(1, 2.5))
visits$cause <- visits$cause * visits$status
cohorts$visits <- visits[sample(nrow(visits)), ]

curves <- function(fit) {
  sizes <- if (is.null(fit$strata)) length(fit$time) else fit$strata
  competing <- !is.null(fit$pstate)
  medians <- if (!competing) lapply(quantile(fit, 0.5), as.vector)
  lapply(seq_along(sizes), function(group) {
    rows <- which(rep(seq_along(sizes), sizes) == group)
    take <- function(values) t(as.matrix(values)[rows, , drop = FALSE])
    estimate <- if (competing) fit$pstate else fit$surv
    list(
      time = I(fit$time[rows]), at_risk = I(take(fit$n.risk)[1, ]), n_event = I(colSums(take(fit$n.event))),
      estimate = take(estimate), se = take(fit$std.err * if (isTRUE(fit$logse)) estimate else 1),
      ci_low = take(fit$lower), ci_high = take(fit$upper), median = if (!competing) sapply(medians, `[`, group)
    )
  })
}
log_rank <- function(formula, data) {
  test <- survdiff(formula, data)
  list(statistic = test$chisq, p = test$pvalue, expected = rowSums(as.matrix(test$exp)))
}
# survdiff takes no start times, so each event time's risk set becomes a stratum of its own.
delayed_log_rank <- function(data) {
  risk_sets <- lapply(unique(data$time[data$status == 1]), function(at) {
    transform(data[data$start < at & data$time >= at, ], status = status * (time == at), time = at)
  })
  log_rank(Surv(time, status) ~ sex + strata(time), do.call(rbind, risk_sets))
}

cases <- list()
add <- function(cohort, formula, fit, tests = list(), ...) {
  cases[[length(cases) + 1]] <<- list(cohort = cohort, formula = formula, curves = curves(fit), tests = tests, ...)
}
for (name in c("tied", "untied", "edges")) {
  d <- cohorts[[name]]
  add(name, "Surv(time, status) ~ arm", survfit(Surv(time, status) ~ arm, d), list(log_rank(Surv(time, status) ~ arm, d)))
}
for (name in c("tied", "untied")) {
  d <- cohorts[[name]]
  add(name, "Surv(start, time, status) ~ sex", survfit(Surv(start, time, status) ~ sex, d),
      list(delayed_log_rank(d)))
  add(name, "Surv(time, cause) ~ sex", survfit(Surv(time, factor(cause)) ~ sex, d),
      lapply(1:2, function(code) log_rank(Surv(time, cause == code) ~ sex, d)))
  add(name, "Surv(start, time, cause) ~ 1", survfit(Surv(start, time, factor(cause)) ~ 1, d, id = id))
}
d <- cohorts$tied
for (scale in c("log-log", "plain")) {
  add("edges", "Surv(time, status) ~ arm", survfit(Surv(time, status) ~ arm, cohorts$edges, conf.type = scale, conf.int = 0.9),
      list(log_rank(Surv(time, status) ~ arm, cohorts$edges)), interval = scale, level = 0.9)
}
add("tied", "Surv(time, status) ~ arm + strata(sex)", survfit(Surv(time, status) ~ arm + sex, d),
    list(log_rank(Surv(time, status) ~ arm + strata(sex), d)))
add("tied", "Surv(time, cause == \"relapse\") ~ I(age > 55)", survfit(Surv(time, cause == 1) ~ I(age > 55), d),
    list(log_rank(Surv(time, cause == 1) ~ I(age > 55), d)))
add("tied", "Surv(time, status) ~ sex", survfit(Surv(time, status) ~ sex, d, weights = w), weights = "w")
add("tied", "Surv(time, status) ~ sex", survfit(Surv(time, status) ~ sex, d, weights = k), weights = "k")
# With competing causes survfit prints unweighted counts, so the weighted ones come from the curve of any event.
weighted <- unclass(survfit(Surv(time, factor(cause)) ~ 1, d, weights = w))
counts <- c("n.risk", "n.event")
weighted[counts] <- unclass(survfit(Surv(time, status) ~ 1, d, weights = w))[counts]
add("tied", "Surv(time, cause) ~ 1", weighted, weights = "w")
add("tenths", "Surv(time, status) ~ 1", survfit(Surv(time, status) ~ 1, cohorts$tenths, subset = age >= 40), where = "age >= 40")
add("visits", "Surv(start, time, status) ~ cluster(id)", survfit(Surv(start, time, status) ~ 1, visits, id = id, robust = TRUE))
add("visits", "Surv(start, time, cause) ~ 1", survfit(Surv(start, time, factor(cause)) ~ 1, visits, id = id))

answers <- list(survival = as.character(packageVersion("survival")), cohorts = cohorts, cases = cases)
jsonlite::write_json(answers, "survfit.json", digits = 10, auto_unbox = TRUE, na = "null", null = "null",
                     dataframe = "columns", factor = "integer", rownames = FALSE)
