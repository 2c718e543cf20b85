# R objects that the command reads as files. They are written to a folder that lasts for one call.

write_text <- function(lines, path) {
  writeLines(as_utf8_bytes(lines), path, useBytes = TRUE)
  path
}

as_files <- function(given, folder) {
  if (is.list(given[["local"]])) given$local <- write_sites(given$local, given[["study"]], file.path(folder, "sites"))
  for (at in seq_along(given)) {
    given[at] <- list(as_file(given[[at]], file.path(folder, at)))
  }
  given
}

as_file <- function(value, stem) {
  if (inherits(value, "coxveil_result")) {
    write_text(attr(value, "saved"), paste0(stem, ".json"))
  } else if (inherits(value, "coxveil_plan")) {
    write_text(plan_text(value), paste0(stem, ".yaml"))
  } else if (is.list(value) && length(value) && all(vapply(value, inherits, NA, "coxveil_result"))) {
    unlist(Map(as_file, value, paste0(stem, "-", seq_along(value))))
  } else {
    value
  }
}

write_sites <- function(sites, study, folder) {
  if (is.null(names(sites)) || !all(vapply(sites, is.data.frame, NA))) {
    fail("'local' is a folder, or a named list with a data frame for each site, as split() gives.")
  }
  if (!all(grepl("^[^./\\\\:~][^/\\\\:]*$", names(sites))) || anyDuplicated(tolower(names(sites)))) {
    fail("Give each site in 'local' a name of its own that could name a file.")
  }
  factors <- unique(unlist(lapply(sites, function(rows) names(Filter(is.factor, rows)))))
  if (is.null(study) && length(factors)) {
    fail(
      "Without 'study', the levels of these factors would be lost: ", toString(factors), ". Give a study file, ",
      "or make them text, whose levels are in alphabetical order."
    )
  }
  dir.create(folder)
  for (site in names(sites)) write_rows(sites[[site]], file.path(folder, paste0(as_utf8_bytes(site), ".csv")))
  folder
}

# write.csv would round numbers to fifteen digits, which can break or make a tie.
write_rows <- function(rows, path) {
  columns <- Map(function(column, name) {
    if (is.list(column) || !is.null(dim(column))) fail("The column '", name, "' must be a plain vector.")
    ifelse(is.na(column), "NA", if (is.numeric(column)) number_text(column) else csv_quoted(as.character(column)))
  }, rows, names(rows))
  write_text(c(paste(csv_quoted(names(rows)), collapse = ","), do.call(paste, c(unname(columns), sep = ","))), path)
}
