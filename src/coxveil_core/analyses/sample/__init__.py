"""Posterior sampling from noisy sums, by Metropolis–Hastings with a penalty for the noise."""
