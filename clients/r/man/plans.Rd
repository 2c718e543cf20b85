\name{veil_plan}
\alias{veil_plan}
\alias{veil_step}
\alias{veil_plan_check}
\alias{veil_plan_run}
\alias{veil_plan_verify}
\alias{print.coxveil_plan}
\title{Write, check and run a plan}
\description{A plan runs several analyses as one job, with one approval and one budget. Printing it gives its file.}
\usage{
veil_plan(name, steps, purpose = NULL, where = NULL)
veil_step(.analysis, ..., share = NULL, use = NULL)
veil_plan_check(plan, ...)
veil_plan_run(plan, ...)
veil_plan_verify(result, plan = NULL, ...)
}
\arguments{
\item{name, purpose}{What the operators who approve the plan will read.}
\item{steps}{A named list of steps.}
\item{where}{A filter for every step.}
\item{.analysis}{The name of an analysis, such as \code{"fit"} or \code{"select_cut_point"}.}
\item{share}{The step's weight in the budget.}
\item{use}{Columns from earlier steps, as in \code{c(score = "model.risk")}.}
\item{plan}{A plan, or the path of its file.}
\item{result}{A plan's result, or the path of a saved one.}
\item{...}{Named options, as for \code{\link{veil_fit}}.}
}
\value{
\code{veil_plan_run} returns a \code{\link{coxveil_result}}, whose \code{steps} are results too. A step that fails
raises a warning and is listed in \code{failed}. \code{veil_plan_check} and \code{veil_plan_verify} return lists.
}
