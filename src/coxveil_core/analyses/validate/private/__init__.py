"""The private validation of a given model: calibration by risk group, and the Brier score."""
