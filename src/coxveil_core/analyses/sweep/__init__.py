"""The published experiment: a noisy Cox log-likelihood, handed to general-purpose optimisers."""
