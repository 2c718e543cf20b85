"""The effect of a treatment on survival, by propensity weighting."""
