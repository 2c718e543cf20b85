\name{coxveil_result}
\alias{coxveil_result}
\alias{print.coxveil_result}
\alias{summary.coxveil_result}
\alias{print.summary.coxveil_result}
\alias{as.data.frame.coxveil_result}
\alias{coef.coxveil_result}
\alias{vcov.coxveil_result}
\alias{nobs.coxveil_result}
\alias{confint.coxveil_result}
\alias{plot.coxveil_result}
\alias{tidy.coxveil_result}
\alias{tidy}
\alias{veil_show}
\alias{veil_contrast}
\title{Use a result}
\description{
A result is a list with the keys of the command's JSON. It survives \code{\link{saveRDS}}, and nothing on this page
contacts a site or spends budget.

\code{print} shows the command's text, and \code{plot} its main figure. \code{summary} and \code{as.data.frame} give the
main table. \code{coef}, \code{vcov}, \code{confint} and \code{nobs} serve models, and \code{nobs} counts rows.
\code{veil_show} opens a saved result, or writes a result's files. \code{veil_contrast} estimates sums of coefficients.
}
\usage{
\method{confint}{coxveil_result}(object, parm, level = NULL, ...)
\method{tidy}{coxveil_result}(x, conf.int = FALSE, conf.level = NULL, exponentiate = FALSE, ...)
veil_show(results, ...)
veil_contrast(fit, contrasts, ...)
}
\arguments{
\item{object, x}{A result.}
\item{parm}{Terms, by name or position.}
\item{level, conf.level}{By default, that of the analysis. Only Wald intervals can be had at another.}
\item{conf.int}{Whether to add intervals.}
\item{exponentiate}{Whether to give ratios in place of their logarithms.}
\item{results, fit}{A result, or the path of a saved one. A report can take a list of results.}
\item{contrasts}{Text such as \code{"armb - armc"}.}
\item{...}{Files to write, such as \code{report = "fit.html"}, \code{plot = "fit.pdf"} or \code{save = "fit.json"}.}
}
\value{\code{tidy} gives a data frame: broom's columns for a model, and the main table for any other result.}
