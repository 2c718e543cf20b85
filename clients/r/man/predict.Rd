\name{veil_predict}
\alias{veil_predict}
\alias{predict.coxveil_result}
\title{Predict for new patients}
\description{
Predicts from a Cox model or a GLM, without contacting a site. A Cox model's linear predictor is not centred, as with
\code{reference = "zero"} for \code{coxph}. Survival needs a fit that was made with \code{baseline = TRUE}.
}
\usage{
\method{predict}{coxveil_result}(object, newdata, type = NULL, se.fit = FALSE, ...)
veil_predict(fit, newdata, type = NULL, id = NULL, ...)
}
\arguments{
\item{object, fit}{A result. \code{veil_predict} also takes the path of a saved one.}
\item{newdata}{A data frame. \code{veil_predict} also takes the path of a file.}
\item{type}{For a Cox model \code{"lp"}, \code{"risk"} or \code{"survival"}. The default is the first, or the last if
there are \code{times}. A Fine-Gray fit has \code{"incidence"} in its place.
For a GLM \code{"link"} or \code{"response"}. Unlike R's, its default is \code{"response"}.}
\item{se.fit}{Whether to give standard errors too.}
\item{id}{A column to copy to each prediction.}
\item{...}{The command's other options: \code{times}, \code{site}, \code{reference}, \code{level} and \code{step}.}
}
\value{
\code{predict} gives a vector, or for survival a matrix with a column for each time. With \code{se.fit} it gives a list
of two. \code{veil_predict} gives a data frame with intervals. A patient who lacks a value gets \code{NA}.
}
