"""Jobs through a real broker while everything around them fails."""
