"""Mild shrinkage against the noise, and the error that it leaves. It vanishes as the noise does."""

from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Bools, Floats

_DEGREES = 3
TYPICAL, _LARGER_BY, _SWAMPING = 0.55, 0.25, 0.275
"""Effects of a typical change in a term, on the link's scale: a usual one, how much more intervals allow for, and noise
that is as large as the effects that one could hope to find."""
_LONGEST_STEP = 1.5


@dataclass(frozen=True)
class Shrinkage:
    """Independent Student's t laws on the standardised coefficients, whose heavy tails leave a clear effect alone."""

    standardise: Floats
    """Takes coefficients on the axes to the effects of a typical change in each term."""
    typical: float = TYPICAL
    """The laws' scale."""

    def shrink(self, unshrunk: Floats, noise: Floats) -> Floats:
        return self._gain(unshrunk, noise) @ unshrunk

    def errors(self, unshrunk: Floats, noise: Floats, sampling: Floats) -> Floats:
        """The mean squared error of the shrunk estimate, allowing for effects well above the prior's scale."""
        gain, back = self._gain(unshrunk, noise), np.linalg.inv(self.standardise)
        effects = (back * ((self.typical + _LARGER_BY) ** 2 + (self.standardise @ gain @ unshrunk) ** 2)) @ back.T
        lost = np.eye(len(gain)) - gain
        covariance: Floats = gain @ (noise + sampling) @ gain.T + lost @ effects @ lost.T
        return covariance

    def swamped(self, noise: Floats) -> Bools:
        found: Bools = (self.standardise @ noise @ self.standardise.T).diagonal() > _SWAMPING**2
        return found

    def restrain(self, step: Floats) -> Floats:
        """Shorten a step that goes beyond where the score is nearly linear."""
        length = max(np.linalg.norm(step), np.abs(self.standardise @ step).max() * 2)
        return step / max(1.0, float(length) / _LONGEST_STEP)

    def _gain(self, unshrunk: Floats, noise: Floats) -> Floats:
        observed, noise = self.standardise @ unshrunk, self.standardise @ noise @ self.standardise.T
        variances = np.full(len(observed), self.typical**2)
        for _ in range(5):
            gain = variances[:, None] * np.linalg.inv(np.diag(variances) + noise)
            squares = (gain @ observed) ** 2 + variances * (1 - gain.diagonal())
            variances = (_DEGREES * self.typical**2 + squares) / (_DEGREES + 1)
        return np.linalg.solve(self.standardise, gain @ self.standardise)
