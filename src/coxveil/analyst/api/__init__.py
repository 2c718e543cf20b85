"""The Python interface: `Federation`, with one mixin for each family of analyses."""
