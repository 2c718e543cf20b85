"""Exporting ledgers and decryption logs, and checking them offline."""
