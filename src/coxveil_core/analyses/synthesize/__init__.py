"""A private synthetic cohort, learned from noisy counts."""
