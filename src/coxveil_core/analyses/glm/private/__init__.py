"""Differentially private generalised linear models, on the solver that private Cox regression uses."""
