# Simulates cohort.csv and records the answers of survival and cmprsk on it. Run in this folder: Rscript answers.R
library(survival)
library(cmprsk)
set.seed(31)
n <- 240
cohort <- data.frame(
  site = sample(0:2, n, TRUE, c(0.5, 0.3, 0.2)),
  age = round(rnorm(n, 60, 10)),
  marker = round(rlnorm(n), 1),
  arm = sample(0:2, n, TRUE),
  sex = sample(0:1, n, TRUE),
  share = round(runif(n, 0.2, 3), 2)
)
times <- with(cohort, cbind(rexp(n, 0.6 + 0.3 * site), rexp(n, exp(0.2 * marker - 0.6 * (arm == 1))),
                            rexp(n, exp(0.04 * (age - 62))), rexp(n, 0.2)))
cohort$cause <- apply(times, 1, which.min) - 1
cohort$untied <- rank(apply(times, 1, min))
cohort$tied <- floor(cohort$untied / 15)
cohort$marker[sample(n, 12)] <- NA
write.csv(cohort, "cohort.csv", row.names = FALSE, quote = FALSE, na = "")

gray <- function(time, strata = FALSE, where = "age > 0") {
  d <- cohort[eval(str2lang(where), cohort), ]
  tests <- cuminc(d[[time]], d$cause, d$arm, if (strata) d$sex else rep(1, nrow(d)))$Tests
  list(formula = paste0("Surv(", time, ", cause) ~ arm", if (strata) " + strata(sex)"), where = where,
       statistic = tests[, "stat"], p = tests[, "pv"])
}

fine_gray <- function(time, cause = 1, ties = "efron", strata = FALSE, weights = NULL, extra = NULL) {
  d <- transform(cohort, id = seq_len(n), time = cohort[[time]], w = if (is.null(weights)) 1 else cohort[[weights]],
                 group = if (strata) paste(site, sex) else site)[complete.cases(cohort), ]
  rows <- do.call(rbind, lapply(split(d, d$group), function(part) {
    finegray(Surv(time, factor(cause, 0:3)) ~ ., part, etype = as.character(cause), weights = w)
  }))
  terms <- c("age", "marker", "factor(arm)", extra)
  fit <- coxph(reformulate(c(terms, "strata(group)"), quote(Surv(fgstart, fgstop, fgstatus))), rows, weights = fgwt,
               cluster = id, ties = ties, eps = 1e-11)
  side <- paste(c(terms, if (strata) "strata(sex)"), collapse = " + ")
  list(formula = sprintf("Surv(%s, cause == %d) ~ %s", time, cause, side), options = c(list(ties = ties), weights = weights),
       estimate = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))), loglik = fit$loglik[2],
       zph = unname(cox.zph(fit, "identity")$table[, "chisq"]))
}

pooled <- with(cohort, crr(untied, cause, cbind(age, sex), cengroup = site, gtol = 1e-12, maxiter = 50))
answers <- list(
  gray = list(gray("untied"), gray("tied"), gray("tied", TRUE), gray("tied", where = "arm != 1 | untied < 90")),
  fine_gray = list(fine_gray("untied"), fine_gray("tied"), fine_gray("tied", 2, "breslow"),
                   fine_gray("tied", strata = TRUE), fine_gray("tied", weights = "share", extra = "offset(sex)")),
  crr = list(estimate = unname(pooled$coef), se = sqrt(diag(pooled$var)))
)
writeLines(jsonlite::toJSON(answers, auto_unbox = TRUE, digits = NA, pretty = TRUE), "answers.json")
