# Simulates cohort.csv and records glmnet's answers on it. Run in this folder: Rscript answers.R
library(survival)
library(glmnet)
glmnet.control(fdev = 0, devmax = 1, epsnr = 1e-12, mxitnr = 60)
set.seed(44)
n <- 240
cohort <- data.frame(site = rep(0:1, each = n / 2), age = round(rnorm(n, 60, 10)), marker = round(rlnorm(n), 1),
                     sex = rbinom(n, 1, 0.4), noise = round(rnorm(n), 2), dose = round(runif(n, -0.5, 0.5), 2),
                     share = round(runif(n, 0.2, 3), 2))
cohort$frailty <- round(cohort$age / 10 + rnorm(n, sd = 0.5), 1)
eta <- with(cohort, 0.05 * (age - 60) + 0.3 * marker - 0.7 * sex)
cohort$time <- pmin(ceiling(rexp(n, exp(eta + 0.5 * cohort$site) / 20)), 200)
cohort$start <- floor(cohort$time * runif(n) * rbinom(n, 1, 0.5))
cohort$status <- rbinom(n, 1, 0.7)
cohort$binomial <- rbinom(n, 1, plogis(eta - 0.5))
cohort$poisson <- rpois(n, exp(eta / 2 + cohort$dose))
cohort$gaussian <- round(100 + 7 * (eta + rnorm(n)), 1)
write.csv(cohort, "cohort.csv", row.names = FALSE, quote = FALSE)

x <- as.matrix(cohort[c("age", "marker", "sex", "noise", "frailty")])
folds <- (seq_len(n) - 1) %% 4 + 1
shown <- c(1, 2, 10, 25, 50, 100)

case <- function(family, alpha = 1, weighted = FALSE, offset = FALSE, entry = FALSE, pooled = FALSE, cv = TRUE) {
  response <- if (family != "cox") family else if (entry) "Surv(start, time, status)" else "Surv(time, status)"
  y <- eval(str2lang(response), cohort)
  if (family == "cox" && !pooled) y <- stratifySurv(y, cohort$site)
  # This changes no Cox model, but without it glmnet's search on strata stops far short of the maximum.
  if (family == "cox") x <- scale(x, scale = FALSE)
  given <- list(x, y, family = family, alpha = alpha, weights = if (weighted) cohort$share else rep(1, n),
                offset = if (offset) cohort$dose, thresh = 1e-15, maxit = 1e6)
  ends <- range(do.call(glmnet, c(given, nlambda = 3))$lambda)
  lambda <- exp(seq(log(ends[2]), log(ends[1]), length.out = 100))
  fit <- do.call(glmnet, c(given, list(lambda = lambda[shown])))
  answer <- list(
    formula = paste(response, "~", paste(c(colnames(x), if (offset) "offset(dose)"), collapse = " + ")),
    options = c(list(alpha = alpha), family = if (family != "cox") family, ties = if (family == "cox") "breslow",
                weights = if (weighted) "share", pooled = if (pooled) TRUE),
    at = shown - 1, lambda = fit$lambda, estimates = unname(t(as.matrix(coef(fit)))))
  if (!cv) return(answer)
  scored <- do.call(cv.glmnet, c(given, list(lambda = lambda, foldid = folds)))
  c(answer, list(deviance = scored$cvm[shown], se = scored$cvsd[shown], min = scored$lambda.min, se1 = scored$lambda.1se))
}
answers <- list(
  case("cox", cv = FALSE), case("cox", 0.4, offset = TRUE, entry = TRUE, cv = FALSE), case("cox", weighted = TRUE, cv = FALSE),
  case("cox", pooled = TRUE), case("binomial"), case("binomial", 0.5, TRUE, TRUE, cv = FALSE),
  case("poisson", 0.7, TRUE, TRUE), case("gaussian"), case("gaussian", 0.3, TRUE, TRUE))
writeLines(jsonlite::toJSON(answers, auto_unbox = TRUE, digits = NA), "answers.json")
