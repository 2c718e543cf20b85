patients <- data.frame(
  LN_sig = c(1 / 3, NA, -1), BMP6 = c(0.5, NA, 2), IPI = factor(c("High", NA, "Low")), site = "gcb",
  row.names = c("z", "y", "x")
)

test_that("predictions are coxph's, and keep their rows", {
  expected <- predict(reference, patients, reference = "zero", se.fit = TRUE, na.action = na.pass)
  expect_warning(found <- predict(fit, patients[1:3], se.fit = TRUE), "no prediction for 1 row")
  expect_equal(found, expected, tolerance = 1e-6)
})

test_that("survival is survfit's", {
  curves <- summary(survfit(reference, patients[-2, ]), times = c(1, 5))
  found <- predict(fit, patients[-2, ], times = c(1, 5), site = "gcb")
  expect_equal(dimnames(found), list(c("z", "x"), c("1", "5")))
  expect_equal(c(t(found)), curves$surv, tolerance = 1e-6)
})

test_that("a reference patient is a list, and there are no rows to fall back on", {
  found <- veil_predict(fit, patients[-2, ], "risk", reference = patients[1, 1:3])
  expect_equal(found$estimate[1], 1)
  expect_error(predict(fit), "rows stay at the sites", class = "coxveil_error")
})
