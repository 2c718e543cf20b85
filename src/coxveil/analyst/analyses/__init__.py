"""Each family of analyses as an analyst meets it: its Python method, and the `Command` that all else follows from."""
