"""The privacy-critical code: mechanisms, the release function, noise and accounting."""
