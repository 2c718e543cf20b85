test_that("a fit is coxph's", {
  expect_equal(coef(fit), coef(reference), tolerance = 1e-7)
  expect_equal(vcov(fit), vcov(reference), tolerance = 1e-7)
  expect_equal(confint(fit), confint(reference), tolerance = 1e-7)
  expect_equal(confint(fit, "BMP6", level = 0.8), confint(reference, "BMP6", level = 0.8), tolerance = 1e-7)
  expect_equal(c(fit$null_loglik, fit$loglik), reference$loglik)
  expect_equal(nobs(fit), reference$n)
  expect_equal(nrow(fit$comparisons), 1)
})

test_that("broom tidies a fit as it does coxph's", {
  tidied <- function(model) as.data.frame(broom::tidy(model, conf.int = TRUE, exponentiate = TRUE))
  expect_equal(tidied(fit), tidied(reference), tolerance = 1e-6)
})

test_that("a result prints, and survives being stored", {
  file <- tempfile()
  saveRDS(fit, file)
  expect_output(print(readRDS(file)), "LN_sig:BMP6.*Privacy: ")
  expect_output(print(summary(fit)), "hazard_ratio.*Checks: Not verified.*Privacy: ")
  expect_equal(coef(summary(fit))[, "std.error"], sqrt(diag(vcov(reference))), tolerance = 1e-7)
})

test_that("a contrast may start with a dash, and is drawn", {
  contrast <- veil_contrast(fit, c("-BMP6", "IPIHigh - IPIMedium"))
  expect_equal(unname(coef(contrast)), with(as.list(coef(fit)), c(-BMP6, IPIHigh - IPIMedium)))
  file <- tempfile(fileext = ".pdf")
  pdf(file)
  plot(contrast)
  dev.off()
  expect_length(grepRaw("/Subtype /Image", readBin(file, "raw", file.size(file))), 1)
})

test_that("data frames are sites, whatever their names and text hold", {
  name <- "-gr\u00f6\u00dfe $(x); 'a'"
  frames <- lapply(by_site, function(rows) {
    setNames(data.frame(rows$status, rows$BMP6 / 3, ifelse(rows$LN_sig > 0, 'b, "2"', "a")), c("y", "x", name))
  })
  model <- veil_glm(paste0("y ~ x + `", name, "`"), binomial, local = frames)
  same <- glm(y ~ ., binomial, setNames(do.call(rbind, frames), c("y", "x", "z")), epsilon = 1e-12)
  expect_equal(unname(coef(model)), unname(coef(same)), tolerance = 1e-7)
  expect_equal(tidy(model)$statistic, unname(coef(summary(same))[, 3]), tolerance = 1e-6)
  expect_equal(names(coef(model))[3], paste0("`", name, "`b, \"2\""))
})

test_that("a posterior's intervals are not replaced by Wald intervals at another level", {
  drawn <- suppressWarnings(on_example(veil_sample, Surv(time, status) ~ BMP6, sigma = 0, steps = 10, warmup = 2))
  expect_equal(c(confint(drawn)), c(drawn$coefficients$ci_low, drawn$coefficients$ci_high))
  expect_error(confint(drawn, level = 0.9), "only at level 0.95", class = "coxveil_error")
})

test_that("a private result has its guarantee, and its warnings are conditions", {
  expect_warning(
    private <- on_example(veil_fit, Surv(time, status) ~ BMP6, epsilon = 0.05),
    class = "coxveil_warning"
  ) |> suppressWarnings()
  expect_equal(private$privacy$epsilon, 0.05, tolerance = 1e-6)
  expect_equal(dim(vcov(private)), c(1, 1))
})

test_that("a fit, or its coefficients, can be validated", {
  saved <- on_example(veil_validate, model = fit, where = ~ -GCB_sig < 1.5)
  expect_equal(subset(saved$measures, measure == "concordance")$estimate, reference$concordance[["concordance"]])
  published <- on_example(veil_validate, Surv(time, status) ~ LN_sig * BMP6 + IPI, coefficients = coef(fit))
  expect_identical(unlist(published$terms), coef(fit))
})
