"""What every party shares: the study, analyses, privacy mechanisms, cryptography and messages."""
