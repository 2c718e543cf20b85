"""A plan: named steps of any analysis, as one job."""
