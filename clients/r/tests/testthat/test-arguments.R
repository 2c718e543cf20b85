line <- function(words, ...) coxveil:::command_line(words, list(...))

test_that("values become flags by the command's own declarations", {
  expect_equal(
    line("fit", formula = y ~ `a b`, robust = FALSE, ridge_scale = FALSE, checks = FALSE, pooled = TRUE, level = NULL),
    c("fit", "--pooled", "--no-ridge-scale", "--no-checks", "--", "y ~ `a b`")
  )
  expect_equal(
    line("km", cuts = list(age = c(-1, 0.1 + 0.2)), times = c(0.1, 1e5), weights = ~`a b`)[-1],
    c("--weights=a b", "--cut=age=-1,0.30000000000000004", "--times=0.1", "--times=100000")
  )
  expect_equal(
    line("fit", predict = data.frame(age = 1:2, arm = factor(c("a,b", 'c"'))))[-1],
    c('--predict="age=1","arm=a,b"', '--predict="age=2","arm=c"""')
  )
  expect_equal(line("count", roster = c("abc", "gcb"), min_roster = 2)[-1], c("--roster=abc,gcb", "--min-roster=2"))
  expect_equal(line("count", filters = c(~ -a > 1, "--help"))[-1], c("--", "-a > 1", "--help"))
})

test_that("a long formula stays whole", {
  long <- reformulate(paste0("term", 1:300), "y")
  expect_equal(str2lang(line("glm", formula = long)[3]), long, ignore_attr = TRUE)
})

test_that("what would be misread is refused", {
  refused <- function(call, text) expect_error(call, text, class = "coxveil_error")
  refused(veil_fit(y ~ x, epsilom = 1), "no argument 'epsilom'.*epsilon")
  refused(veil_fit(y ~ x, epsilon = numeric()), "'epsilon' is empty")
  refused(veil_fit(y ~ x, epsilon = NA), "missing value")
  refused(veil_fit(y ~ x, epsilon = 1:2), "one value")
  refused(veil_fit(y ~ x, pooled = "no"), "TRUE or FALSE")
  refused(veil_fit(y ~ x, pooled), "Name each")
  refused(veil_glm(y ~ x, binomial("probit")), "probit link")
  refused(veil_fit(y ~ x, local = pooled), "a data frame for each site")
  refused(veil_fit(y ~ x, local = list("../a" = pooled)), "name of its own")
  refused(veil_fit(y ~ x, local = split(pooled, pooled$site)), "levels of these factors would be lost: IPI")
})

test_that("an error has the command's message, and no shell reads an argument", {
  trace <- tempfile()
  where <- sprintf("IPI == '$(touch %s)'", trace)
  error <- expect_error(on_example(veil_count, where), "Low", class = "coxveil_error")
  expect_equal(error$status, 1)
  expect_false(file.exists(trace))
  expect_error(veil_fit(y ~ x, ties = "exact"), "^Invalid value for '--ties'", class = "coxveil_error")
})

test_that("a missing command is named", {
  before <- options(coxveil.command = "no-such-coxveil")
  on.exit(options(before))
  expect_error(veil_account(epsilon = 1), "Cannot find the command 'no-such-coxveil'", class = "coxveil_error")
})
