"""Multiple imputation by chained equations, around an exact analysis. It has no command of its own."""
