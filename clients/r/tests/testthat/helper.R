library(survival)

example <- tempfile()
veil_demo(copy_to = example)
study <- file.path(example, "study.yaml")
sites <- file.path(example, "sites")
files <- list.files(sites, full.names = TRUE)
by_site <- setNames(lapply(files, read.csv, na.strings = c("", "NA")), sub(".csv", "", basename(files), fixed = TRUE))
pooled <- do.call(rbind, Map(cbind, by_site, site = names(by_site)))
pooled$IPI <- factor(pooled$IPI, c("Low", "Medium", "High"))

on_example <- function(analysis, ...) analysis(..., study = study, local = sites)

fit <- on_example(
  veil_fit, Surv(time, status) ~ LN_sig * BMP6 + IPI,
  where = ~ -GCB_sig < 1.5, nested = ~IPI, baseline = TRUE, times = c(1, 5)
)
reference <- coxph(Surv(time, status) ~ LN_sig * BMP6 + IPI + strata(site), pooled, subset = -GCB_sig < 1.5)
