library(testthat)
library(coxveil)

test_check("coxveil", stop_on_warning = TRUE)
