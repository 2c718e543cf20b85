"""Plans as an analyst writes, checks, rehearses and verifies them."""
