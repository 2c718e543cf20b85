\name{veil_command}
\alias{veil_command}
\alias{veil_jobs_list}
\alias{veil_jobs_fetch}
\alias{veil_jobs_follow}
\alias{veil_jobs_cancel}
\alias{veil_account}
\alias{veil_budget}
\alias{veil_status}
\alias{veil_demo}
\title{Jobs, budgets and the example}
\description{
Each function runs the \command{coxveil} command of the same name. \code{veil_command} runs any of an analyst's commands.
}
\usage{
veil_command(.command, ...)
veil_jobs_list(...)
veil_jobs_fetch(job, ...)
veil_jobs_follow(job, ...)
veil_jobs_cancel(job, ...)
veil_account(...)
veil_budget(...)
veil_status(...)
veil_demo(copy_to = NULL)
}
\arguments{
\item{.command}{The words that follow \command{coxveil}, such as \code{"plan run"}.}
\item{job}{A job's id.}
\item{copy_to}{A new folder for the example's files. Without it, the example is fitted.}
\item{...}{Named options, as for \code{\link{veil_fit}}.}
}
\value{A \code{\link{coxveil_result}} for a fetched job, or else the command's JSON as a list, or else its lines of text.}
