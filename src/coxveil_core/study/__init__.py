"""What the sites agreed on: columns, parties, and the grammars that refer to columns."""
