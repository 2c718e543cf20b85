"""The aggregator: it drives jobs round by round and fuses partial decryptions. Nobody needs to trust it."""
