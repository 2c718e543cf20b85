"""How well a Cox model predicts: discrimination, calibration and their optimism."""
