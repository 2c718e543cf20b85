"""The sites' half of an exact Cox fit."""
