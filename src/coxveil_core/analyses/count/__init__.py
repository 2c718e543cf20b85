"""Counts of patients: filters, histograms and batches."""
