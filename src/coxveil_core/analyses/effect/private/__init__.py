"""The effect of a treatment under differential privacy: several private steps that share one budget."""
