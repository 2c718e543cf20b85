# Writes model_matrices.json: a simulated cohort, and the model matrix that coxph builds for each formula.
# Run it in this folder: Rscript model_matrices.R
library(survival)
library(splines)
set.seed(6)
n <- 60
d <- data.frame(
  time = round(rexp(n), 2), status = rbinom(n, 1, 0.7), id = sample(30, n, TRUE),
  x = round(rnorm(n), 1), z = round(runif(n, 0.5, 9), 1), grade = sample(1:3, n, TRUE),
  sex = factor(rep(c("F", "M"), length.out = n)),
  arm = factor(rep(c("none", "low dose", ">50"), length.out = n), c("none", "low dose", ">50")),
  stage = factor(rep(1:2, each = 6, length.out = n))
)
d$`body mass` <- round(runif(n, 18, 35))
d$größe <- round(runif(n, 1, 2), 1)
d$ph.ecog <- sample(0:2, n, TRUE)
d$`risk group` <- d$arm[sample(n)]
d$old <- d$`body mass` > 26
d$x[c(3, 17)] <- NA
d$arm[c(5, 17)] <- NA

sides <- c(
  "x + z", "arm + sex", "stage", "x:z", "arm:x", "x:arm + x", "arm:sex", "sex + arm:sex", "arm * sex * x",
  "sex:arm + arm", "x:z + x:arm", "arm:sex + arm:stage", "(x + arm + sex)^2", "(x + z) * (sex + stage)",
  "arm * sex - arm", "arm * sex - sex:arm", "z + x - x", "arm/x", "sex/arm", "x %in% sex", "z + z",
  "arm - 1", "0 + arm:sex + x", "-1 + sex",
  "log(z) + sqrt(z) + I(z^2)", "log(x + 0.05)", "log(z+1)*sex", "log(z, 2) + log10(z) + log2(z) + log1p(z) + exp(x) + abs(x)",
  "I((z-60)/10) + I(-x^2) + I(z**0.50) + I(z/100000) + I(z*1e3) + I(z*.0001) + I(2^-x)", "I(x^0) + z",
  "pmax(z - 4, 0) + pmin(x, 1)", "I(z>4) + I(arm=='none')", "I(z > 4):x", "(z>4) * x", "I(x > 0 | z > 4)",
  "I(!(x > 0) & sex != 'F')", "is.na(x) + z", "I(arm %in% c('none', '>50'))",
  "factor(sex) + as.factor(stage)", "factor(grade, levels = c(3, 1))", "factor(grade, levels = 1:3) * x",
  "relevel(arm, ref = '>50')", "factor(arm, levels = c('>50', 'none'))",
  "`body mass` + größe + ph.ecog + `z`", "`risk group` * log(`body mass`)",
  "ns(z, knots = c(3, 6), Boundary.knots = c(1, 8))", "ns(x, knots=0, Boundary.knots=c(-1.5,1)) * sex",
  "ns(z, Boundary.knots = c(2, 7))", "ns(log(z), knots = c(1.5, 0.5, 1, 1.8, 2), Boundary.knots = c(0, 2.2))",
  "x + strata(sex)", "x + strata(arm, sex)", "z + strata(sex) + strata(stage)", "x + strata(z > 4)",
  "x:strata(sex)", "x * strata(sex)", "x + x:strata(arm, sex)", "arm * strata(sex)", "arm:strata(sex) + strata(stage)",
  "x * strata(z > 4)", "x * strata(sex, z > 4)", "sex:x + x + strata(stage)", "z + x - x + strata(sex)",
  "z + offset(x) + offset(log(z))", "offset(x) + sex:z + z", "z + offset(x) + strata(sex)",
  "factor(grade) + grade:x", "x + x:grade + strata(grade)", "x:strata(grade)", "x:strata(sex, grade)",
  "relevel(factor(grade), ref = '2')", "factor(grade, levels = 3:1)", "factor(grade, labels = c('I', 'II', 'III'))",
  "cut(z, c(0, 2.5, 6, Inf))", "cut(z, breaks = c(1.2, 3, 7.9), right = FALSE) * x", "z + strata(cut(x, c(-Inf, 0, Inf)))",
  "cut(x, c(-Inf, 0, Inf))", "cut(grade, 1:3, include.lowest = TRUE)", "cut(grade, 1:3, include.lowest = TRUE, right = FALSE)",
  "cut(z, c(0, 4, 9), labels = c('low', 'high'))", "cut(z * 1000, c(0, 4000, 1e5))", "cut(z, c(0, 4.001, 4.102, 4.104, 9))",
  "ifelse(x > 0, z, 1) + as.numeric(sex == 'M')", "ifelse(sex == 'F', z > 4, x > 0)", "old + I(old * z) + I(!old & x > 0)",
  "z + cluster(id)", "sex:x + x + cluster(id)", "cluster(id) + arm:z + strata(sex)", "z + x - x + cluster(id)"
)
random_side <- function(depth) {
  if (depth == 0) return(sample(c("x", "z", "sex", "arm", "stage", "log(z)"), 1))
  sign <- sample(c("+", ":", "*", "-", "/"), 1, prob = c(4, 3, 2, 1, 1))
  right <- if (sign == "-") paste0(random_side(0), ":", random_side(0)) else random_side(sample(depth, 1) - 1)
  paste0("(", random_side(depth - 1), " ", sign, " ", right, ")")
}
sides <- c(sides, paste0(replicate(as.integer(Sys.getenv("RANDOM_FORMULAS", 30)), random_side(3)),
                         c("", " + strata(grade > 1)", " + cluster(id)")))

has_terms <- function(side) any(!grepl("^(strata|cluster)", labels(terms(as.formula(paste("~", side))))))
sides <- Filter(has_terms, sides)

answer <- function(side) {
  formula <- paste("Surv(time, status) ~", side)
  fit <- suppressWarnings(coxph(as.formula(formula), d, x = TRUE, iter.max = 0))
  list(
    formula = formula, terms = I(colnames(fit$x)), labels = I(names(fit$assign)),
    assign = I(rep(seq_along(fit$assign), lengths(fit$assign)) - 1), rows = as.integer(rownames(fit$x)) - 1,
    # A weighted sum of each column stands for the whole matrix, which keeps the file small.
    checksums = I(unname(colSums(fit$x * sin(seq_len(nrow(fit$x)))))),
    stratum = if (!is.null(fit$strata)) as.integer(fit$strata), offset = unname(fit$offset)
  )
}
json <- function(value) jsonlite::toJSON(value, auto_unbox = TRUE, digits = NA, na = "null", null = "null", dataframe = "columns")
cases <- paste(sapply(sides, function(side) json(answer(side))), collapse = ",\n")
writeLines(paste0('{"cohort": ', json(d), ',\n"cases": [\n', cases, "\n]}"), "model_matrices.json")
