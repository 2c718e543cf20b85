"""Differentially private curves, from a noisy life table."""
