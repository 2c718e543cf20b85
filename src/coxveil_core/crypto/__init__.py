"""Local cryptographic steps, with no networking."""
