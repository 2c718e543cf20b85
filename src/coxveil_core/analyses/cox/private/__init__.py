"""Differentially private Cox regression, by way of a piecewise-constant baseline that splits by patient."""
