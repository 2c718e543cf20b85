# Writes cohort.csv and answers.json. Run it in this folder: Rscript answers.R
library(survival)
suppressMessages(library(survey))

set.seed(13)
n <- 450
d <- data.frame(site = sample(c("a", "b", "c"), n, TRUE), id = 1:n, age = round(rnorm(n, 60, 10)),
                stage = factor(sample(c("I", "II", "III"), n, TRUE)), marker = round(rlnorm(n), 2), sex = rbinom(n, 1, 0.5))
risk <- with(d, 0.04 * (age - 60) + 0.5 * (stage == "III") + 0.3 * log(marker))
d$arm <- rbinom(n, 1, plogis(1.5 * risk - 0.7))
event <- rexp(n, exp(risk - 0.5 * d$arm) / 40)
censoring <- runif(n, 10, 100)
d$time <- ceiling(pmin(event, censoring))
d$status <- as.integer(event < censoring)
d$entry <- floor(runif(n) * d$time / 2)
d$family <- (seq_len(n) + 1) %/% 2 + 1000 * match(d$site, c("a", "b", "c"))
for (name in c("age", "arm", "time", "sex")) d[sample(n, 8), name] <- NA
write.csv(d, "cohort.csv", row.names = FALSE, quote = FALSE, na = "")

weighted <- function(rows, adjust, estimand = "ate", stabilise = FALSE, trim = 0, max_weight = Inf, ...) {
  model <- glm(reformulate(adjust, "arm"), binomial, rows, control = list(epsilon = 1e-14))
  rows$e <- e <- fitted(model)
  w <- switch(estimand, ate = 1, att = e, overlap = e * (1 - e)) / ifelse(rows$arm == 1, e, 1 - e)
  if (stabilise) w <- w * ifelse(rows$arm == 1, mean(rows$arm), 1 - mean(rows$arm))
  rows$w <- pmin(w, max_weight) * (pmin(e, 1 - e) >= trim)
  list(rows = rows, model = model)
}

cox <- function(rows, formula, pooled = FALSE, ties = "efron", ...) {
  coxph(as.formula(paste(formula, if (!pooled) "+ strata(site)")), rows, weights = w, ties = ties, robust = TRUE,
        id = id, control = coxph.control(eps = 1e-11))
}

complete <- function(formula, adjust, where = "TRUE", ...) {
  rows <- d[which(with(d, rep(TRUE, n) & eval(str2lang(where)))), ]
  rows[complete.cases(rows[c(all.vars(as.formula(formula)), all.vars(reformulate(adjust)))]), ]
}

# The risks and restricted means, and each patient's influence on their differences.
at_time <- function(rows, formula, end) {
  one <- function(arm) {
    own <- rows[rows$arm == arm, ]
    curve <- survfit(update(as.formula(formula), . ~ 1), own, weights = w, id = id, influence = TRUE, robust = TRUE)
    upto <- curve$time <= end
    widths <- diff(c(curve$time[upto], end))
    influence <- curve$influence.surv[, upto] * own$w^(packageVersion("survival") < "3.2")
    list(value = c(1 - tail(curve$surv[upto], 1), curve$time[1] + sum(curve$surv[upto] * widths)),
         variance = c(tail(curve$std.err[upto], 1)^2, sum((influence %*% widths)^2)))
  }
  control <- one(0)
  treated <- one(1)
  list(estimate = treated$value - control$value, se = sqrt(treated$variance + control$variance))
}

answer <- function(formula = "Surv(time, status) ~ arm", adjust = "age + stage + log(marker)", ...) {
  options <- list(formula = formula, adjust = adjust, ...)
  found <- weighted(do.call(complete, options), adjust, ...)
  all <- found$rows
  rows <- all[all$w > 0, ]
  fit <- cox(rows, formula, ...)
  x <- model.matrix(found$model)[, -1, drop = FALSE]
  unit <- sqrt((apply(x[all$arm == 0, ], 2, var) + apply(x[all$arm == 1, ], 2, var)) / 2)
  gap <- function(w) {
    design <- svydesign(~1, weights = w, data = data.frame(arm = all$arm))
    apply(x, 2, function(column) coef(svyglm(column ~ arm, update(design, column = column)))[[2]])
  }
  list(options = options, estimate = coef(fit)[[1]], se = sqrt(vcov(fit)[[1]]), propensity = unname(coef(found$model)),
       before = unname(gap(rep(1, nrow(all))) / unit), after = unname(suppressWarnings(gap(all$w)) / unit),
       n = as.vector(table(rows$arm)), events = as.vector(tapply(rows$status, rows$arm, sum)),
       effective_n = as.vector(tapply(rows$w, rows$arm, function(w) sum(w)^2 / sum(w^2))),
       differences = if (!is.null(options$rmst)) at_time(rows, formula, options$rmst))
}

answers <- list(
  ate = answer(rmst = 40),
  att = answer(estimand = "att", ties = "breslow"),
  overlap = answer(estimand = "overlap", pooled = TRUE, rmst = 25.5),
  `pooled breslow` = answer(pooled = TRUE, ties = "breslow"),
  stabilised = answer(stabilise = TRUE, max_weight = 2),
  trimmed = answer(trim = 0.15, rmst = 40),
  `trimmed and pooled` = answer(trim = 0.2, pooled = TRUE, estimand = "att"),
  filtered = answer(where = "age >= 55", adjust = "age * sex + marker"),
  strata = answer("Surv(time, status) ~ arm + strata(stage)"),
  `pooled strata` = answer("Surv(time, status) ~ arm + strata(stage)", pooled = TRUE),
  `delayed entry` = answer("Surv(entry, time, status) ~ arm"),
  `pooled delayed entry` = answer("Surv(entry, time, status) ~ arm", pooled = TRUE),
  clusters = answer("Surv(time, status) ~ arm + cluster(family)"),
  `pooled clusters` = answer("Surv(time, status) ~ arm + cluster(family)", pooled = TRUE),
  women = answer(where = "sex == 0"),
  men = answer(where = "sex == 1"),
  spline = answer(adjust = "splines::ns(marker, df = 3) + stage", where = "time > 0 & arm >= 0")
)
jsonlite::write_json(answers, "answers.json", auto_unbox = TRUE, digits = NA, null = "null", pretty = TRUE)
