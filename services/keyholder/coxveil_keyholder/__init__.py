"""The key holder: it keeps sub-keys, and helps to open a sum only when every site has signed for it."""
