"""The web pages of a site, for its privacy officer. Nothing here reads patient data."""
