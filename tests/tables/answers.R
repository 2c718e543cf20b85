# R's answers for restricted means, subgroups, heterogeneity, Table 1 and splines.
# Run `Rscript answers.R` in this folder to write answers.json.
suppressMessages({library(survival); library(splines); library(survey); library(jsonlite)})
set.seed(13)
n <- 360
d <- data.frame(
  site = rep(0:3, each = n / 4), arm = factor(sample(c("a", "b", "c"), n, TRUE)), sex = factor(sample(c("f", "m"), n, TRUE)),
  z = rbinom(n, 1, 0.5), age = round(rnorm(n, 60, 11)), x = signif(rnorm(n), 12), w = round(runif(n, 0.2, 3), 2),
  k = sample(1:3, n, TRUE), family = (0:(n - 1)) %/% 3
)
d$time <- pmin(ceiling(rexp(n, exp(0.4 * d$x * d$site - 0.5 * d$z + 0.02 * (d$age - 60)) / 40)), 100)
d$status <- rbinom(n, 1, 0.75) * (d$time < 100)
d$start <- floor(d$time * runif(n) * rbinom(n, 1, 0.4))
d$cause <- d$status * sample(1:2, n, TRUE)
d$age[sample(n, 20)] <- NA
d$sex[sample(n, 10)] <- NA

plain_means <- function(formula, horizon, weighted = FALSE) {
  d$weight <- if (weighted) d$k else 1
  table <- summary(survfit(as.formula(formula), d, weights = weight), rmean = horizon)$table
  list(formula = formula, horizon = horizon, weights = if (weighted) "k", mean = table[, "rmean"], se = table[, "se(rmean)"])
}

# The infinitesimal jackknife by its definition: the derivative of survfit's answers by each cluster's weight.
robust_means <- function(response, horizon, cluster, weights = NULL) {
  base <- if (is.null(weights)) rep(1, n) else d[[weights]]
  read <- function(weight) {
    d$weight <- weight
    fit <- survfit(as.formula(paste(response, "~ arm")), d, weights = weight, se.fit = FALSE, robust = FALSE)
    area <- sapply(1:3, function(i) sum(diff(c(0, pmin(fit[i]$time, horizon), horizon)) * c(1, fit[i]$surv)))
    c(area, 1 - sapply(1:3, function(i) min(1, fit[i]$surv[fit[i]$time <= horizon])))
  }
  groups <- if (cluster) d$family else seq_len(n)
  influence <- sapply(unique(groups), function(g) (read(base * (1 + 1e-4 * (groups == g))) - read(base * (1 - 1e-4 * (groups == g)))) / 2e-4)
  list(
    formula = paste(response, "~ arm", if (cluster) "+ cluster(family)" else ""), horizon = horizon, weights = weights,
    estimate = read(base), se = sqrt(rowSums(influence^2)),
    difference_se = sqrt(rowSums((influence[c(2, 3, 5, 6), ] - influence[c(1, 1, 4, 4), ])^2))
  )
}

fit_of <- function(side, rows, weights = NULL) {
  rows$weight <- if (is.null(weights)) 1 else rows[[weights]]
  coxph(as.formula(paste("Surv(time, status) ~", side)), rows, weights = weight, model = TRUE, control = coxph.control(eps = 1e-12, toler.chol = 1e-13))
}
row_of <- function(fit, kept = TRUE) list(n = fit$n, events = fit$nevent, estimate = I(coef(fit)[kept]), se = I(sqrt(diag(vcov(fit)))[kept]))

# The test comes from one model in which every term and the baseline differ by subgroup.
subgroups <- function(first, baseline, weights = NULL) {
  groups <- list(sex = d$sex, age = cut(d$age, c(-Inf, 55, 65, Inf)))
  tables <- lapply(groups, function(g) {
    d$g <- g
    joint <- fit_of(sprintf("%s + x + g + %s:g + x:g + strata(%s)", first, first, if (baseline == "") "g" else "g, site"), d, weights)
    tested <- grep(paste0("^", first, ".*:g"), names(coef(joint)))
    b <- coef(joint)[tested]
    fits <- lapply(levels(g), function(level) fit_of(paste(first, "+ x", baseline), d[which(g == level), ], weights))
    list(rows = lapply(fits, function(fit) row_of(fit, -length(coef(fit)))), df = length(b), test = drop(b %*% solve(vcov(joint)[tested, tested], b)))
  })
  list(side = paste(first, "+ x"), pooled = baseline == "", weights = weights, tables = unname(tables))
}

heterogeneity <- function(side, weights = NULL) {
  own <- lapply(split(d, d$site), function(rows) row_of(fit_of(side, rows, weights)))
  terms <- lapply(seq_along(own[[1]]$estimate), function(j) {
    b <- sapply(own, function(one) one$estimate[j])
    v <- sapply(own, function(one) one$se[j]^2)
    q <- deviance(lm(b ~ 1, weights = 1 / v))
    tau2 <- max(0, (q - 3) / (sum(1 / v) - sum(1 / v^2) / sum(1 / v)))
    list(by_site = b, q = q, tau2 = tau2, estimate = weighted.mean(b, 1 / (v + tau2)), se = sqrt(1 / sum(1 / (v + tau2))))
  })
  list(side = side, weights = weights, terms = terms)
}

table_one <- function(weights = NULL) {
  d$weight <- if (is.null(weights)) 1 else d[[weights]]
  d$male <- as.numeric(d$sex == "m")
  groups <- c(list(d), unname(split(d, d$arm)))
  columns <- sapply(c("age", "x", "male"), simplify = FALSE, function(name) {
    cells <- sapply(groups, function(rows) {
      rows$y <- rows[[name]]
      rows <- rows[!is.na(rows$y), ]
      design <- svydesign(~1, weights = ~weight, data = rows)
      quartiles <- if (is.null(weights)) quantile(rows$y, 1:3 / 4) else coef(svyquantile(~y, design, 1:3 / 4, ci = FALSE))
      c(coef(svymean(~y, design)), sqrt(coef(svyvar(~y, design))), var(rows$y), quartiles)
    })
    list(mean = cells[1, ], sd = cells[2, ], quartiles = t(cells[4:6, ]), smd = (cells[1, 3:4] - cells[1, 2]) / sqrt((cells[3, 3:4] + cells[3, 2]) / 2))
  })
  list(weights = weights, n = sapply(groups, function(rows) sum(rows$weight)), columns = columns)
}

splines <- function(side, smaller, where = "TRUE") {
  rows <- d[eval(parse(text = where), d), ]
  fit <- fit_of(side, rows)
  basis <- fit$model[[grep("^ns", names(fit$model))[1]]]
  curve <- summary(survfit(fit, data.frame(age = 71, x = 0.3, z = 1)), times = c(10, 40))
  c(row_of(fit), list(
    side = side, smaller = smaller, where = if (where != "TRUE") where, terms = names(coef(fit)),
    knots = sort(c(attr(basis, "knots"), attr(basis, "Boundary.knots"))), survival = curve$surv, survival_se = curve$std.err,
    smaller_loglik = fit_of(smaller, rows)$loglik[2]
  ))
}

write_json(list(
  cohort = lapply(d, function(column) if (is.factor(column)) as.integer(column) - 1 else column),
  plain_means = list(
    plain_means("Surv(time, status) ~ arm", 60), plain_means("Surv(time, status) ~ arm", 120.5),
    plain_means("Surv(time, status) ~ sex", 30.25, TRUE), plain_means("Surv(start, time, status) ~ arm", 60)
  ),
  robust_means = list(
    robust_means("Surv(time, status)", 60, FALSE, "w"), robust_means("Surv(time, status)", 45.5, TRUE),
    robust_means("Surv(start, time, status)", 60, TRUE, "w")
  ),
  subgroups = list(subgroups("z", "+ strata(site)"), subgroups("arm", ""), subgroups("z", "+ strata(site)", "w")),
  heterogeneity = list(heterogeneity("x + arm + age"), heterogeneity("x + z", "w")),
  table_one = list(table_one(), table_one("w"), table_one("k")),
  logistic = coef(summary(glm(status ~ z + ns(age, df = 3), binomial, d, epsilon = 1e-14)))[, 1:2],
  splines = list(
    splines("ns(age, df = 4) + z", "ns(age, df = 4)"), splines("ns(x, 3) * z + ns(log(age), df = 2)", "ns(x, 3) + ns(log(age), df = 2)", "k > 1"),
    splines("ns(age, df = 3, Boundary.knots = c(45, 75)) + z", "ns(age, df = 3, Boundary.knots = c(45, 75))"),
    splines("ns(age, knots = c(55, 62)) + z", "ns(age, knots = c(55, 62))")
  )
), "answers.json", digits = 12, auto_unbox = TRUE, null = "null", na = "null")
