# Writes answers.json, from the lymphoma example. Run it from the repository's root.
suppressPackageStartupMessages({library(survival); library(rms); library(splines)})
files <- list.files("src/coxveil/example/sites", full.names = TRUE)
rows <- do.call(rbind, lapply(files, function(f) cbind(read.csv(f, na.strings = c("", "NA")), site = sub(".csv", "", basename(f)))))
rows$IPI <- factor(rows$IPI, c("Low", "Medium", "High"))
every <- rows
rows <- rows[!is.na(rows$IPI), ]
times <- c(2, 4.95)

# Survival at the times for each row of `new`, from one Breslow baseline on `d`.
breslow <- function(d, new) {
  hazard <- sapply(sort(unique(d$time)), function(t) sum(d$status[d$time == t]) / sum(exp(d$score[d$time >= t])))
  exp(-outer(exp(new$score), cumsum(hazard)[findInterval(times, sort(unique(d$time)))]))
}

measures <- function(d, survival) {
  pairs <- concordance(Surv(time, status) ~ score + strata(site), d, reverse = TRUE)
  slope <- coxph(Surv(time, status) ~ score + strata(site), d)
  found <- list(c(pairs$concordance, sqrt(pairs$var)), c(coef(slope), sqrt(vcov(slope))))
  for (k in seq_along(times)) {
    # A patient censored at the time itself is known to have reached it.
    d$shifted <- d$time + 0.01 * (d$status == 0)
    d$w <- as.vector(rttright(Surv(shifted, status) ~ 1, d, times = times[k] + 0.001))
    d$case <- as.numeric(d$status == 1 & d$time <= times[k])
    d$risk <- 1 - survival[, k]
    auc <- concordance(case ~ score + strata(site), d[d$w > 0, ], weights = w)
    observed <- 1 - summary(survfit(Surv(time, status) ~ 1, d), times = times[k])$surv
    # survey's linearisation gives the errors for known weights.
    d <- transform(d, one = 1, cases = w * case, loss = w * (case - risk)^2)
    totals <- survey::svytotal(~ one + w + cases + loss + risk, survey::svydesign(~1, weights = ~one, data = d))
    smooth <- survey::svycontrast(totals, list(
      quote(loss / w), quote(1 - loss / w / (cases / w * (1 - cases / w))), quote(cases / w / (risk / one))))
    stopifnot(all.equal(coef(smooth)[[3]], observed / mean(d$risk)))
    errors <- survey::SE(smooth) * sqrt(1 - 1 / nrow(d))
    found <- c(found, list(c(auc$concordance, sqrt(auc$var))), Map(c, coef(smooth), errors))
  }
  unname(lapply(found, unname))
}

scored <- function(d, beta) transform(d, score = drop(model.matrix(~ BMP6 + LN_sig + IPI, d)[, -1] %*% beta))
fit <- function(d) coef(coxph(Surv(time, status) ~ BMP6 + LN_sig + IPI + strata(site), d))

own <- scored(rows, fit(rows))
predicted <- breslow(own, own)
cuts <- ceiling(100 * quantile(own$score, 1:3 / 4, type = 1)) / 100
own$group <- cut(own$score, c(-Inf, cuts, Inf))
curves <- summary(survfit(Surv(time, status) ~ group, own), times = times)
byTime <- order(curves$time)

left_out <- lapply(split(rows, rows$site), function(d) {
  others <- rows[rows$site != d$site[1], ]
  beta <- fit(others)
  measures(scored(d, beta), breslow(scored(others, beta), scored(d, beta)))
})

published <- scored(rows, c(0.3, -0.2, 0.5, 1))
pooled <- coxph(Surv(time, status) ~ BMP6 + LN_sig + IPI, rows, ties = "breslow", model = TRUE)

# A spline's knots come from the patients whom it was fitted to.
spline <- coxph(Surv(time, status) ~ ns(BMP6, df = 3) + strata(site), every[every$LN_sig > 0, ])
external <- every[every$LN_sig <= 0, ]
external$score <- predict(spline, external, reference = "zero")

set.seed(1)
signatures <- cph(Surv(time, status) ~ GCB_sig + LN_sig + Prolif_sig + BMP6 + MHC2_sig + IPI, rows, x = TRUE, y = TRUE)
harrell <- validate(signatures, B = 4000)

writeLines(jsonlite::toJSON(digits = 12, pretty = TRUE, auto_unbox = TRUE, list(
  fitted = measures(own, predicted),
  cuts = unname(cuts),
  calibration = cbind(c(rowsum(1 - predicted, own$group) / c(table(own$group))),
                      1 - cbind(curves$surv, curves$upper, curves$lower)[byTime, ]),
  left_out = left_out,
  published = measures(published, outer(exp(published$score - 0.4), c(0.7, 0.55), function(r, s) s^r)),
  brier = survival:::brier(pooled, times = times + 0.001)[c("brier", "rsquared")],
  spline = concordance(Surv(time, status) ~ score + strata(site), external, reverse = TRUE)$concordance,
  rms = list(dxy = harrell["Dxy", c("index.orig", "optimism")], slope = harrell["Slope", "index.corrected"])
)), "tests/validate/answers.json")
