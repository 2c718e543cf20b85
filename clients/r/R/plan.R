# A plan written in R. It becomes the same document as a plan's file, which the command checks.

veil_plan <- function(name, steps, purpose = NULL, where = NULL) {
  if (!is.list(steps) || is.null(names(steps)) || !all(vapply(steps, inherits, NA, "coxveil_step"))) {
    fail("'steps' is a named list of what veil_step() returns.")
  }
  for (twice in names(steps)[duplicated(names(steps))]) fail("Two steps are named '", twice, "'.")
  if (!is.null(where)) where <- plain(where, list(name = "where", form = ""))
  fields <- list(name = name, purpose = purpose, where = where, steps = lapply(steps, unclass))
  structure(Filter(Negate(is.null), fields), class = "coxveil_plan")
}

veil_step <- function(.analysis, ..., share = NULL, use = NULL) {
  declared <- arguments_of(chartr("_", "-", sub("_", " ", .analysis)))
  given <- known_arguments(.analysis, list(...), names(declared))
  arguments <- Map(function(value, argument) {
    if (inherits(value, "coxveil_result")) fail("In a plan, '", argument$name, "' is an earlier step or a file.")
    value <- plain(value, argument)
    # A plan names files from its own folder, which for this one is temporary.
    if (argument$form == "RESULT" && grepl(".", value, fixed = TRUE)) value <- normalizePath(value, mustWork = FALSE)
    if (takes_names(argument) && !is.null(names(value))) as.list(value) else value
  }, given, declared[names(given)])
  fields <- c(list(analysis = .analysis, share = share, use = if (length(use)) as.list(use)), arguments)
  structure(Filter(Negate(is.null), fields), class = "coxveil_step")
}

# JSON is also YAML. jsonlite would round the numbers, so they are written here.
plan_text <- function(plan) {
  exactly <- function(numbers) {
    text <- toString(number_text(numbers))
    structure(if (length(numbers) == 1) text else paste0("[", text, "]"), class = "json")
  }
  fields <- rapply(unclass(plan), exactly, c("numeric", "integer"), how = "replace")
  as.character(jsonlite::toJSON(fields, auto_unbox = TRUE, json_verbatim = TRUE, pretty = TRUE))
}

print.coxveil_plan <- function(x, ...) {
  writeLines(plan_text(x))
  invisible(x)
}
