# R values as a command's arguments. The command declares them, so a new option needs no change here.

OUTPUT_SWITCHES <- c("json", "full_json")

# Values are joined to their flags, and positional ones follow "--", so that one may start with a dash.
command_line <- function(words, given, switches = character()) {
  declared <- arguments_of(words)
  given <- known_arguments(words, given, setdiff(names(declared), OUTPUT_SWITCHES))
  flags <- positional <- character()
  for (argument in declared[names(declared) %in% names(given)]) {
    value <- given[[argument$name]]
    switch(argument$kind,
      switch = flags <- c(flags, switch_flag(value, argument)),
      option = flags <- c(flags, sprintf("%s=%s", argument$flag, texts_of(value, argument))),
      positional = positional <- c(positional, texts_of(value, argument))
    )
  }
  c(strsplit(words, " ")[[1]], switches, flags, if (length(positional)) c("--", positional))
}

known_arguments <- function(words, given, known) {
  if (length(given) && (is.null(names(given)) || !all(nzchar(names(given))))) {
    fail("Name each further argument of ", words, ", as in epsilon = 1.")
  }
  for (name in setdiff(names(given), known)) {
    fail(words, " has no argument '", name, "'. Choose from ", toString(known), ".")
  }
  for (name in names(given)[duplicated(names(given))]) fail("Give '", name, "' only once.")
  given <- Filter(Negate(is.null), given)
  # An empty epsilon or filter, if it were left out, would run another analysis than the one that was meant.
  for (name in names(given)[lengths(given) == 0]) fail("'", name, "' is empty. Give a value, or NULL for none.")
  given
}

switch_flag <- function(value, argument) {
  if (!isTRUE(value) && !isFALSE(value)) fail("'", argument$name, "' must be TRUE or FALSE.")
  argument[[if (value) "on" else "off"]]
}

texts_of <- function(value, argument) {
  value <- plain(value, argument)
  texts <- if (takes_rows(argument) && is.list(value)) {
    vapply(value, function(row) paste(csv_quoted(pairs(row, argument)), collapse = ","), "")
  } else if (takes_names(argument) && !is.null(names(value))) {
    pairs(value, argument)
  } else {
    unlist(lapply(value, words_for, argument))
  }
  if (length(texts) != 1 && !argument$many) {
    if (!endsWith(argument$form, ",...")) fail("'", argument$name, "' takes one value, not ", length(texts), ".")
    texts <- paste(texts, collapse = ",")
  }
  unname(if (argument$path) path.expand(texts) else texts)
}

takes_names <- function(argument) grepl("=", argument$form, fixed = TRUE)

takes_rows <- function(argument) grepl("=.*=", argument$form)

# A value without R's own classes: text, numbers and lists of them, as a plan's file would have it.
plain <- function(value, argument) {
  if (is.language(value)) {
    return(code_text(value, argument))
  }
  if (is.function(value) && argument$name == "family") value <- value()
  if (inherits(value, "family")) {
    return(family_name(value))
  }
  if (is.data.frame(value)) {
    value <- lapply(seq_len(nrow(value)), function(row) as.list(value[row, , drop = FALSE]))
    if (!length(value)) fail("'", argument$name, "' has no rows.")
  } else if (takes_rows(argument) && !is.null(names(value))) {
    value <- list(as.list(value))
  }
  plain_items(value, argument)
}

plain_items <- function(value, argument) {
  if (is.language(value)) {
    return(code_text(value, argument))
  }
  if (is.list(value)) {
    return(lapply(value, plain_items, argument))
  }
  if (is.factor(value)) value <- as.character(value)
  if (!is.character(value) && !is.numeric(value) && !is.logical(value)) {
    fail("'", argument$name, "' cannot be of class ", class(value)[1], ".")
  }
  if (anyNA(value)) fail("'", argument$name, "' has a missing value.")
  value
}

# A one-sided formula quotes its right side, as in where = ~ age > 50, unless the argument is itself a formula.
code_text <- function(code, argument) {
  one_sided <- is.call(code) && identical(code[[1]], quote(`~`)) && length(code) == 2
  if (one_sided && argument$name != "formula" && argument$form != "FORMULA") code <- code[[2]]
  if (is.name(code) && (grepl("COLUMN", argument$form) || argument$name == "column")) {
    return(as.character(code))
  }
  paste(trimws(deparse(code, width.cutoff = 500, backtick = TRUE, control = "digits17")), collapse = " ")
}

family_name <- function(family) {
  links <- c(binomial = "logit", poisson = "log", gaussian = "identity")
  if (!identical(unname(links[family$family]), family$link)) {
    fail(
      "There is no ", family$family, " family with the ", family$link, " link. Choose from ",
      toString(names(links)), ", each with its default link."
    )
  }
  family$family
}

words_for <- function(value, argument) {
  if (is.list(value)) fail("'", argument$name, "' cannot hold lists.")
  if (is.numeric(value)) number_text(value) else as.character(value)
}

# Fifteen digits where they are exact, so that 0.1 stays 0.1.
number_text <- function(numbers) {
  numbers <- as.double(numbers)
  short <- sprintf("%.15g", numbers)
  ifelse(is.na(numbers) | suppressWarnings(as.double(short)) == numbers, short, sprintf("%.17g", numbers))
}

pairs <- function(values, argument) {
  paste0(names(values), "=", vapply(values, function(value) paste(words_for(value, argument), collapse = ","), ""))
}

csv_quoted <- function(texts) paste0('"', gsub('"', '""', texts, fixed = TRUE), '"')
