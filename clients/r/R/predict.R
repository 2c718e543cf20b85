# Predictions from a result, which the command makes offline.

veil_predict <- function(fit, newdata, type = NULL, id = NULL, ...) {
  if (is.data.frame(newdata)) {
    if (!nrow(newdata)) fail("'newdata' has no rows.")
    rows <- Filter(function(column) is.atomic(column) && is.null(dim(column)), as.list(newdata))
    # The command skips a blank line, which a patient who lacks every value would otherwise be.
    rows[[make.unique(c(names(rows), "row"))[length(rows) + 1]]] <- seq_len(nrow(newdata))
    file <- tempfile(fileext = ".csv")
    on.exit(unlink(file))
    newdata <- write_rows(rows, file)
  }
  veil_command("predict", file = fit, data = newdata, kind = type, id_column = id, ...)$predictions
}

predict.coxveil_result <- function(object, newdata, type = NULL, se.fit = FALSE, ...) {
  if (missing(newdata) || !is.data.frame(newdata)) fail("The rows stay at the sites. Give a data frame as 'newdata'.")
  found <- veil_predict(object, newdata, type, ...)
  shaped <- function(name) {
    if (is.null(found[["time"]])) {
      return(stats::setNames(figure(found, name), rownames(newdata)))
    }
    times <- found$time[found$row == 1]
    matrix(figure(found, name), nrow(newdata), byrow = TRUE, dimnames = list(rownames(newdata), times))
  }
  if (se.fit) list(fit = shaped("estimate"), se.fit = shaped("se")) else shaped("estimate")
}
