"""A cohort's Table 1."""
