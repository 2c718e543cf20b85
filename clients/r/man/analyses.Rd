\name{veil_fit}
\alias{veil_fit}
\alias{veil_glm}
\alias{veil_effect}
\alias{veil_validate}
\alias{veil_km}
\alias{veil_describe}
\alias{veil_count}
\alias{veil_select_rule}
\alias{veil_select_cut_point}
\alias{veil_select_quantile}
\alias{veil_sample}
\alias{veil_sweep}
\alias{veil_rehearse}
\alias{veil_synthesize}
\alias{coxveil}
\title{Run an analysis across sites}
\description{
Each function runs the \command{coxveil} command of the same name. \code{veil_fit} fits a Cox model, in which each site
is a stratum unless \code{pooled = TRUE}. With \code{epsilon} the result is differentially private.
}
\usage{
veil_fit(formula, ...)
veil_glm(formula, family = NULL, ...)
veil_effect(formula, adjust, ...)
veil_validate(formula = NULL, ...)
veil_km(formula, ...)
veil_describe(columns = NULL, ...)
veil_count(filters = NULL, ...)
veil_select_rule(outcome, rules, ...)
veil_select_cut_point(outcome, column, ...)
veil_select_quantile(column, ...)
veil_sample(formula, ...)
veil_sweep(formula, ...)
veil_rehearse(formula, ...)
veil_synthesize(columns = NULL, ...)
}
\arguments{
\item{formula}{A formula. Its names are the study's columns, never R variables: insert those with \code{\link{bquote}}.}
\item{family}{\code{binomial}, \code{poisson} or \code{gaussian}, as a family or its name.}
\item{adjust}{The terms of the propensity model, as in \code{~ age + sex}.}
\item{columns, column}{Names of columns.}
\item{filters, rules}{Conditions, as text or as one-sided formulas.}
\item{outcome}{What to predict, as in \code{~ Surv(time, status)}.}
\item{...}{The command's other options, by their names in Python, such as \code{epsilon = 1},
\code{where = ~ age > 50}, \code{cuts = list(age = c(50, 65))} or \code{report = "fit.html"}. An unknown name is an
error that lists the known ones. \code{local} is a folder of site files, or a named list of data frames, and
\code{study} is the study file. Without \code{local} the job goes to the running federation.}
}
\details{
The command is \code{getOption("coxveil.command")}, or else the environment variable \env{COXVEIL_COMMAND}, or else
\command{coxveil} on the path. \code{options(coxveil.progress = FALSE)} silences its progress.

A failure is a condition of class \code{coxveil_error}, and a warning one of class \code{coxveil_warning}, with the
command's own message. An interrupt cancels the job.
}
\value{A \code{\link{coxveil_result}}. With \code{detach = TRUE}, a list whose \code{job} is the job's id.}
\examples{
\dontrun{
veil_demo(copy_to = "lymphoma")
fit <- veil_fit(Surv(time, status) ~ IPI + LN_sig, study = "lymphoma/study.yaml", local = "lymphoma/sites")
tidy(fit, conf.int = TRUE, exponentiate = TRUE)
}
}
