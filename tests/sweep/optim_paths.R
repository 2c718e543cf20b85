# Records every point that R's optim asks for. Run in this folder: Rscript optim_paths.R
# The noise is a fixed function of the query's number, so another language can repeat it.
bowl <- function(b) {
  500 + 40 * (b[1] - 0.3)^2 + 70 * (b[2] + 0.25)^2 + 25 * (b[3] - 0.1)^2 + exp(b[1] - 2 * b[3]) + 20 * b[1] * b[2]
}
functions <- list(
  bowl = bowl,
  walled = function(b) if (max(abs(b)) > 0.42) NA_real_ else bowl(b),
  banana = function(b) 100 * (b[2] - b[1]^2)^2 + (1 - b[1])^2 + 1 + (b[3] + 0.5)^2
)
cases <- rbind(
  expand.grid(name = "bowl", sigma = c(0, 1e-4, 1e-2, 1), stringsAsFactors = FALSE),
  data.frame(name = c("walled", "banana"), sigma = 0)
)
paths <- list()
for (method in c("BFGS", "Nelder-Mead")) for (i in seq_len(nrow(cases))) {
  points <- list()
  objective <- function(b) {
    points[[length(points) + 1]] <<- b
    functions[[cases$name[i]]](b) + cases$sigma[i] * sin(length(points)^2)
  }
  fit <- optim(c(0, 0, 0), objective, method = method, hessian = TRUE, control = list(reltol = 1e-7))
  paths[[length(paths) + 1]] <- list(
    optimiser = tolower(method), name = cases$name[i], sigma = cases$sigma[i], queries = length(points),
    every_tenth = do.call(rbind, points[seq(1, length(points), 10)]),
    point = fit$par, converged = fit$convergence == 0, hessian = fit$hessian
  )
}
jsonlite::write_json(paths, "optim_paths.json", digits = I(10), auto_unbox = TRUE)
