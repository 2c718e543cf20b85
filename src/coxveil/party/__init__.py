"""What every party has, analysts included: a home, an identity and certificates."""
