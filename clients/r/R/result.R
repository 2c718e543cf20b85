# A result is the command's JSON as a list. Its methods only rearrange what the command computed.

new_result <- function(forms) {
  values <- forms$values
  if (length(forms$steps)) values$steps <- lapply(forms$steps, new_result)
  structure(
    values,
    text = forms$text, table = list2DF(forms$table), checks_statement = forms$checks_statement,
    privacy_statement = forms$privacy_statement, saved = forms$saved, class = "coxveil_result"
  )
}

print.coxveil_result <- function(x, ...) {
  writeLines(attr(x, "text"))
  invisible(x)
}

as.data.frame.coxveil_result <- function(x, ...) attr(x, "table")

summary.coxveil_result <- function(object, ...) {
  fields <- list(
    table = attr(object, "table"), warnings = unlist(object$warnings), checks = attr(object, "checks_statement"),
    privacy = attr(object, "privacy_statement")
  )
  if (is.data.frame(object[["coefficients"]])) {
    rows <- tidy(object)
    fields$coefficients <- as.matrix(rows[-1])
    rownames(fields$coefficients) <- rows$term
  }
  structure(fields, class = "summary.coxveil_result")
}

print.summary.coxveil_result <- function(x, digits = 4, ...) {
  print(x$table, digits = digits, row.names = FALSE, ...)
  said <- c(sprintf("Warning: %s", x$warnings), sprintf("Checks: %s", x$checks[nzchar(x$checks)]))
  writeLines(c("", strwrap(c(said, paste("Privacy:", x$privacy)))))
  invisible(x)
}

coefficient_rows <- function(object) {
  rows <- object[["coefficients"]]
  if (is.list(rows) && !length(rows)) {
    return(data.frame(term = character()))
  }
  if (is.null(rows)) fail("This result has no coefficients. See as.data.frame() for its table, or a plan's $steps.")
  rows
}

# A figure for each term. One that the command did not give, such as the error of a penalised term, is NA.
figure <- function(rows, name) if (is.null(rows[[name]])) rep(NA_real_, nrow(rows)) else as.double(rows[[name]])

coef.coxveil_result <- function(object, ...) {
  rows <- coefficient_rows(object)
  stats::setNames(figure(rows, "estimate"), rows$term)
}

vcov.coxveil_result <- function(object, ...) {
  terms <- coefficient_rows(object)$term
  covariance <- object[["covariance"]]
  if (is.null(covariance) && length(terms) == 1) covariance <- figure(object$coefficients, "se")^2
  if (length(covariance) != length(terms)^2) fail("This result has no covariance matrix.")
  matrix(as.double(covariance), length(terms), dimnames = list(terms, terms))
}

nobs.coxveil_result <- function(object, ...) {
  if (is.null(object[["n"]])) fail("This result has no number of rows.")
  object[["n"]]
}

level_of <- function(object) c(object[["level"]], object[["options"]][["level"]])[1]

confint.coxveil_result <- function(object, parm, level = NULL, ...) {
  rows <- coefficient_rows(object)
  if (is.null(level)) level <- level_of(object)
  ends <- if (isTRUE(all.equal(level, level_of(object)))) ends_of(rows) else ends_at(level, object)
  dimnames(ends) <- list(rows$term, paste(format(50 * c(1 - level, 1 + level), trim = TRUE, digits = 4), "%"))
  if (missing(parm)) ends else ends[parm, , drop = FALSE]
}

ends_of <- function(rows) cbind(figure(rows, "ci_low"), figure(rows, "ci_high"))

# A contrast of one term has a Wald interval at any level. It will do only if the fit's own intervals are of that kind.
ends_at <- function(level, object) {
  ends <- ends_of(object$coefficients)
  given <- !is.na(ends[, 1])
  wald <- function(level) {
    ends_of(suppressWarnings(veil_contrast(object, object$coefficients$term[given], level = level))$coefficients)
  }
  possible <- any(given) && !is.null(object[["covariance"]]) && is.null(attr(object, "contrast"))
  if (!possible || !isTRUE(all.equal(wald(level_of(object)), ends[given, , drop = FALSE]))) {
    fail("This result has intervals only at level ", level_of(object), ". Give 'level' to the analysis itself.")
  }
  ends[given, ] <- wald(level)
  ends
}

tidy.coxveil_result <- function(x, conf.int = FALSE, conf.level = NULL, exponentiate = FALSE, ...) {
  table <- attr(x, "table")
  if (is.null(x[["coefficients"]])) {
    return(table)
  }
  rows <- coefficient_rows(x)
  statistic <- figure(table, if ("t" %in% names(table)) "t" else "z")[match(rows$term, table[["term"]])]
  scale <- if (exponentiate) exp else identity
  tidied <- data.frame(
    term = rows$term, estimate = scale(figure(rows, "estimate")), std.error = figure(rows, "se"),
    statistic = statistic, p.value = figure(rows, "p")
  )
  if (conf.int) tidied[c("conf.low", "conf.high")] <- scale(unname(confint(x, level = conf.level)))
  tidied
}

plot.coxveil_result <- function(x, ...) {
  file <- tempfile(fileext = ".png")
  on.exit(unlink(file))
  again <- attr(x, "contrast")
  withCallingHandlers(
    if (is.null(again)) veil_show(x, plot = file) else do.call(veil_contrast, c(list(x, plot = file), again)),
    coxveil_warning = function(said) if (conditionMessage(said) %in% x$warnings) invokeRestart("muffleWarning")
  )
  image <- png::readPNG(file)
  margins <- graphics::par(mar = rep(0, 4))
  on.exit(graphics::par(margins), add = TRUE)
  graphics::plot.new()
  graphics::plot.window(c(0, ncol(image)), c(0, nrow(image)), asp = 1, xaxs = "i", yaxs = "i")
  graphics::rasterImage(image, 0, 0, ncol(image), nrow(image))
  invisible(x)
}
