plan <- veil_plan("Lymphoma", where = ~ -GCB_sig < 1.5, steps = list(
  model = veil_step("fit", formula = Surv(time, status) ~ LN_sig * BMP6 + IPI, share = 2),
  curves = veil_step("km", formula = Surv(time, status) ~ BMP6, cuts = c(BMP6 = 1e-5), times = c(1, 5)),
  high = veil_step("count", filters = ~ score > 0, use = c(score = "model.risk")),
  table = veil_step("describe", columns = "BMP6", by = ~IPI),
  treated = veil_step("effect", formula = Surv(time, status) ~ I(BMP6 > 0), adjust = ~ LN_sig + IPI),
  nobody = veil_step("fit", formula = Surv(time, status) ~ BMP6, where = ~ BMP6 > 100)
))

test_that("a plan's steps are results, and a failed one leaves the others standing", {
  expect_warning(results <- on_example(veil_plan_run, plan), "step nobody failed") |> suppressWarnings()
  expect_named(results$failed, "nobody")
  expect_equal(coef(results$steps$model), coef(reference), tolerance = 1e-7)
  expect_equal(coef(veil_show(results$steps$model)), coef(results$steps$model))
  curves <- survfit(Surv(time, status) ~ I(BMP6 > 1e-5), pooled, subset = -GCB_sig < 1.5)
  expect_equal(subset(tidy(results$steps$curves), n_event > 0)$survival, summary(curves)$surv)
  expect_named(coef(results$steps$treated), "I(BMP6 > 0)TRUE")
  expect_error(coef(results$steps$high), "no coefficients", class = "coxveil_error")
})

test_that("a synthetic cohort is written as site files, with a warning", {
  folder <- tempfile()
  expect_warning(cohort <- on_example(veil_synthesize, epsilon = 4, rows = folder), "not for inference")
  expect_equal(nrow(read.csv(file.path(folder, "gcb.csv"))), cohort$site_sizes[2])
})
