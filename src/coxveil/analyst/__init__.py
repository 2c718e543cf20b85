"""The analyst's side: the Python interface, its commands, and the views of results."""
