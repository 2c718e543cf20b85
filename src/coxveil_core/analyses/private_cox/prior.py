"""Mild shrinkage against the noise, and the error that it leaves. It vanishes as the noise does."""

from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Bools, Floats

_DEGREES = 3
_TYPICAL, _LARGE = 0.55, 0.8
"""Log hazard ratios for a typical change in a term: the prior's scale, and the size that intervals allow for."""
_LONGEST_STEP = 1.5


@dataclass(frozen=True)
class Prior:
    """Independent Student's t laws on the standardised coefficients, whose heavy tails leave a clear effect alone."""

    standardise: Floats
    """Takes coefficients on the axes to log hazard ratios for a typical change in each term."""

    def shrink(self, unshrunk: Floats, noise: Floats) -> Floats:
        return self._gain(unshrunk, noise) @ unshrunk

    def errors(self, unshrunk: Floats, noise: Floats, sampling: Floats) -> Floats:
        """The mean squared error of the shrunk estimate, allowing for effects well above the prior's scale."""
        gain, back = self._gain(unshrunk, noise), np.linalg.inv(self.standardise)
        effects = (back * (_LARGE**2 + (self.standardise @ gain @ unshrunk) ** 2)) @ back.T
        lost = np.eye(len(gain)) - gain
        covariance: Floats = gain @ (noise + sampling) @ gain.T + lost @ effects @ lost.T
        return covariance

    def swamped(self, noise: Floats) -> Bools:
        """Where the noise is as large as the effects that one could hope to find."""
        found: Bools = (self.standardise @ noise @ self.standardise.T).diagonal() > (_TYPICAL / 2) ** 2
        return found

    def restrain(self, step: Floats) -> Floats:
        """Shorten a step that goes beyond where the score is nearly linear."""
        length = max(np.linalg.norm(step), np.abs(self.standardise @ step).max() * 2)
        return step / max(1.0, float(length) / _LONGEST_STEP)

    def _gain(self, unshrunk: Floats, noise: Floats) -> Floats:
        observed, noise = self.standardise @ unshrunk, self.standardise @ noise @ self.standardise.T
        variances = np.full(len(observed), _TYPICAL**2)
        for _ in range(5):
            gain = variances[:, None] * np.linalg.inv(np.diag(variances) + noise)
            squares = (gain @ observed) ** 2 + variances * (1 - gain.diagonal())
            variances = (_DEGREES * _TYPICAL**2 + squares) / (_DEGREES + 1)
        return np.linalg.solve(self.standardise, gain @ self.standardise)
