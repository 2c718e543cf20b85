"""The analyst's commands."""
