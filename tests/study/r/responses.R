# Writes responses.json: R's fits and curves for left-hand sides as its users write them.
# Run it from this folder: Rscript responses.R
library(survival)
library(jsonlite)

set.seed(11)
n <- 150
d <- data.frame(site = rep(1:3, n / 3), x = round(rnorm(n), 2), age = sample(50:70, n, TRUE))
d$time <- pmin(ceiling(rexp(n, exp(0.5 * d$x) / 1500)), 3650)
d$status <- rbinom(n, 1, 0.7)
d$coded12 <- d$status + 1
d$CNSR <- 1 - d$status
d$reason <- ifelse(d$status == 1, 0, sample(1:2, n, TRUE))
d$alive <- d$status == 0
d$cause <- d$status * sample(1:2, n, TRUE)
d$recur <- rbinom(n, 1, 0.4)
d$rtime <- ifelse(d$recur == 1, ceiling(d$time * runif(n)), NA)
d$start <- floor(d$time * runif(n) / 2)
d$status[which(d$time > 1826)[1]] <- NA
d$status[which(d$time < 1826)[1]] <- NA

responses <- c(
  "Surv(time, 1 - CNSR)", "Surv(time, !CNSR)", "Surv(time, !alive)", "Surv(time, coded12 - 1)",
  "Surv(time, status + 1)", "Surv(time, reason == 0)", "Surv(time, !reason)", "Surv(time, !(reason %in% 1:2))",
  "Surv(as.numeric(time), as.numeric(coded12))", "Surv(time, as.integer(cause == 2))", "Surv(time)",
  "survival::Surv(time, event = status, type = 'right')", "Surv(time = time, time2 = status)",
  "Surv(start, time, status, type = 'counting')", "Surv(time + 30, status, origin = 30)",
  "Surv(pmin(time, 1826), status == 1 & time <= 1826)", "Surv(pmin(time, 1826), status & time <= 1826)",
  "Surv(pmin(time, 1826), coded12 == 2 & time <= 1826)", "Surv(pmin(time, 1826), (1 - CNSR) * (time <= 1826))",
  "Surv(pmin(time, 1826), reason == 0 & time <= 1826)",
  "Surv(ifelse(time > 1826, 1826, time), ifelse(time > 1826, 0, status))",
  "Surv(pmin(time, 1826), ifelse(time > 1826, 1, coded12))",
  "Surv(pmin(time / 365.25, 5), status == 1 & time / 365.25 <= 5)",
  "Surv(time - 365, status) | time > 365", "Surv((time - 182.5) / 30, status) | time > 182.5",
  "Surv(pmax(start, 365), time, status) | time > 365", "Surv(time - start, status)",
  "Surv(age, age + time / 365.25, status)", "Surv(ceiling(time / 30), status)",
  "Surv(ifelse(recur == 1, rtime, time), pmax(recur, status))",
  "Surv(pmin(rtime, time, na.rm = T), recur | status)"
)

cases <- lapply(strsplit(responses, ") | ", fixed = TRUE), function(parts) {
  where <- if (length(parts) > 1) parts[2] else NULL
  response <- if (is.null(where)) parts else paste0(parts[1], ")")
  rows <- if (is.null(where)) d else d[eval(str2lang(where), d), ]
  summarise <- function(side) {
    fit <- coxph(as.formula(paste(response, side)), rows, control = coxph.control(eps = 1e-11))
    c(coef(fit), sqrt(vcov(fit)), fit$loglik[2], fit$n, fit$nevent)
  }
  curve <- survfit(as.formula(paste(response, "~ 1")), rows)
  steps <- which(curve$n.event > 0)[c(1, 5, 15, 25)]
  list(
    response = response, where = where, by_site = summarise("~ x + strata(site)"), pooled = summarise("~ x"),
    times = curve$time[steps], survival = curve$surv[steps]
  )
})

incidence <- summary(survfit(Surv(pmin(time, 1826), factor(ifelse(time > 1826, 0, cause))) ~ 1, d), times = 1826)
spline <- "Surv(time, status) ~ splines::ns(age, knots = 60, Boundary.knots = c(50, 70)) + base::abs(x)"
write_json(
  list(
    cohort = d, cases = cases, incidence = incidence$pstate[1, 2:3],
    packaged = list(formula = spline, coefficients = as.list(coef(coxph(as.formula(spline), d))))
  ),
  "responses.json", dataframe = "columns", auto_unbox = TRUE, digits = NA, na = "null", null = "null"
)
