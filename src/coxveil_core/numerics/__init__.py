"""Numerical and statistical tools that know no model."""
