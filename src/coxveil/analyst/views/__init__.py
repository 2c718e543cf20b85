"""What an analyst gets back: one class for each family of analyses, around a job's outcome."""
