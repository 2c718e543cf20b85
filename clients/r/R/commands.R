# One function for each of the analyst's commands.

veil_command <- function(.command, ...) {
  given <- list(...)
  folder <- tempfile("coxveil-")
  dir.create(folder, mode = "0700")
  on.exit(unlink(folder, recursive = TRUE))
  switches <- intersect(OUTPUT_SWITCHES, names(arguments_of(.command)))
  line <- command_line(.command, as_files(given, folder), sprintf("--%s", chartr("_", "-", switches)))
  printed <- printed_by(line)
  if (!length(switches)) {
    return(strsplit(printed, "\n", fixed = TRUE)[[1]])
  }
  forms <- jsonlite::parse_json(printed, simplifyVector = TRUE)
  if (is.null(forms[["saved"]])) {
    return(forms)
  }
  # A contrast is saved as its fit, so it is drawn by asking for it again.
  again <- if (.command == "contrast") given[intersect(names(given), c("contrasts", "level"))]
  structure(new_result(forms), contrast = again)
}

veil_fit <- function(formula, ...) veil_command("fit", formula = formula, ...)

veil_glm <- function(formula, family = NULL, ...) veil_command("glm", formula = formula, family = family, ...)

veil_effect <- function(formula, adjust, ...) veil_command("effect", formula = formula, adjust = adjust, ...)

veil_validate <- function(formula = NULL, ...) veil_command("validate", formula = formula, ...)

veil_km <- function(formula, ...) veil_command("km", formula = formula, ...)

veil_describe <- function(columns = NULL, ...) veil_command("describe", columns = columns, ...)

veil_count <- function(filters = NULL, ...) veil_command("count", filters = filters, ...)

veil_select_rule <- function(outcome, rules, ...) veil_command("select rule", outcome = outcome, rules = rules, ...)

veil_select_cut_point <- function(outcome, column, ...) {
  veil_command("select cut-point", outcome = outcome, column = column, ...)
}

veil_select_quantile <- function(column, ...) veil_command("select quantile", column = column, ...)

veil_sample <- function(formula, ...) veil_command("sample", formula = formula, ...)

veil_sweep <- function(formula, ...) veil_command("sweep", formula = formula, ...)

veil_rehearse <- function(formula, ...) veil_command("rehearse", formula = formula, ...)

veil_plan_check <- function(plan, ...) veil_command("plan check", file = plan, ...)

veil_plan_run <- function(plan, ...) veil_command("plan run", file = plan, ...)

veil_plan_verify <- function(result, plan = NULL, ...) veil_command("plan verify", result = result, file = plan, ...)

veil_show <- function(results, ...) veil_command("show", files = results, ...)

veil_contrast <- function(fit, contrasts, ...) veil_command("contrast", file = fit, contrasts = contrasts, ...)

veil_synthesize <- function(columns = NULL, ...) veil_command("synthesize", columns = columns, ...)

veil_jobs_list <- function(...) veil_command("jobs list", ...)

veil_jobs_fetch <- function(job, ...) veil_command("jobs fetch", job = job, ...)

veil_jobs_follow <- function(job, ...) veil_command("jobs follow", job = job, ...)

veil_jobs_cancel <- function(job, ...) veil_command("jobs cancel", job = job, ...)

veil_account <- function(...) veil_command("account", ...)

veil_budget <- function(...) veil_command("budget", ...)

veil_status <- function(...) veil_command("status", ...)

veil_demo <- function(copy_to = NULL) {
  lines <- veil_command("demo", copy_to = copy_to)
  if (is.null(copy_to)) writeLines(lines)
  invisible(lines)
}
