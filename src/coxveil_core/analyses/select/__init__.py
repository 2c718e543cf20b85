"""Private choices among public candidates."""
