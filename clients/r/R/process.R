# Running the command. Each argument is handed over as it is, and no shell is involved.

INTERFACE_FORMAT <- 1
SECONDS_TO_CANCEL <- 15
interfaces <- new.env()

fail <- function(..., status = NA_integer_) {
  stop(errorCondition(paste0(...), status = status, class = "coxveil_error"))
}

caution <- function(text) warning(warningCondition(text, class = "coxveil_warning"))

executable <- function() {
  asked <- getOption("coxveil.command", Sys.getenv("COXVEIL_COMMAND", "coxveil"))
  found <- if (file.exists(asked) && !dir.exists(asked)) path.expand(asked) else unname(Sys.which(asked))
  if (!nzchar(found)) {
    fail(
      "Cannot find the command '", asked, "'. Install Coxveil, and put it on the PATH or give its path with ",
      "options(coxveil.command = ...)."
    )
  }
  found
}

# The arguments that the installed command takes after `words`.
arguments_of <- function(words) {
  command <- executable()
  if (is.null(interfaces[[command]])) {
    ran <- run("--interface")
    if (ran$status != 0) fail("'", command, "' is not Coxveil 0.2 or later. It said: ", ran$error)
    interface <- jsonlite::parse_json(ran$output)
    if (interface$format > INTERFACE_FORMAT) fail("'", command, "' is newer than this package. Upgrade the package.")
    interfaces[[command]] <- interface$commands
  }
  declared <- interfaces[[command]][[words]]
  if (is.null(declared)) fail("'", command, "' has no command '", words, "'.")
  stats::setNames(declared, vapply(declared, `[[`, "", "name"))
}

run <- function(arguments) {
  output <- tempfile()
  on.exit(unlink(output))
  process <- processx::process$new(
    executable(), as_utf8_bytes(arguments),
    stdout = output, stderr = "|", encoding = "UTF-8", env = c("current", PYTHONUTF8 = "1", PYTHONIOENCODING = "utf-8")
  )
  on.exit(cancel(process), add = TRUE, after = FALSE)
  said <- character()
  while (process$is_incomplete_error()) {
    process$poll_io(200)
    lines <- process$read_error_lines()
    said <- c(said, lines)
    if (getOption("coxveil.progress", interactive())) {
      for (line in grep("^(Warning: |Error: |Usage: |Try '|$)", lines, value = TRUE, invert = TRUE)) message(line)
    }
  }
  process$wait()
  first <- match(TRUE, startsWith(said, "Error: "))
  list(
    status = process$get_exit_status(),
    output = paste(readLines(output, encoding = "UTF-8", warn = FALSE), collapse = "\n"),
    warnings = sub("^Warning: ", "", said[startsWith(said, "Warning: ")]),
    failed = !is.na(first),
    error = sub("^Error: ", "", paste(if (is.na(first)) said else said[first:length(said)], collapse = "\n"))
  )
}

# An interrupted command cancels its job, so that the sites free what it had reserved. A killed one could not.
cancel <- function(process) {
  if (process$is_alive()) {
    process$interrupt()
    process$wait(1000 * SECONDS_TO_CANCEL)
    process$kill()
  }
}

# Under the C locale, R would otherwise pass a letter such as an accented e as the text "<U+00E9>".
as_utf8_bytes <- function(texts) {
  if (.Platform$OS.type == "unix" && !l10n_info()[["Latin-1"]]) {
    marked <- Encoding(texts) != "unknown"
    texts[marked] <- enc2utf8(texts[marked])
    Encoding(texts) <- "unknown"
  }
  texts
}

# What a command printed. A plan with a failed step, like a refused check, exits with 1 and still has an answer.
printed_by <- function(arguments) {
  ran <- run(arguments)
  if (ran$failed || !(ran$status == 0 || (ran$status == 1 && nzchar(ran$output)))) {
    fail(if (nzchar(ran$error)) ran$error else paste("The command ended with status", ran$status), status = ran$status)
  }
  for (text in ran$warnings) caution(text)
  ran$output
}
