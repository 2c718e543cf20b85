"""Exact Cox regression: the answer of R's `coxph` on the pooled rows, from sums alone."""
