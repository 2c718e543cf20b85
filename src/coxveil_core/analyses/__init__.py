"""Analyses. Each is a statistic that sites compute and a driver that asks for its sums, free of I/O."""
