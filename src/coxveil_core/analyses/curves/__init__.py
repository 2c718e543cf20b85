"""Exact Kaplan–Meier and Aalen–Johansen curves, with the log-rank test."""
