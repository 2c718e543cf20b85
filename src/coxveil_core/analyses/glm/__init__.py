"""Generalised linear models: logistic, Poisson and linear."""
