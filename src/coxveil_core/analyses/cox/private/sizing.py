"""How fine the model is, and how wide its bounds. As events outgrow the noise, the fit tends to Cox's own.

The constants were chosen on simulated and public cohorts. They bear on accuracy alone, never on privacy.
"""

import math
from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.cox.private.piecewise import Bounds

MOST_INTERVALS = 16
SCORE_SHARE = 0.6
"""About the part of the budget that is left for the Newton steps."""
_OWN_DRAWS = 1500
"""Every site draws noise for every site's own slots. Periods are added only while a round stays under this."""


@dataclass(frozen=True)
class Signal:
    """`noise` is that of a count on which the whole budget was spent."""

    terms: int
    patients: float
    cases: float
    """Patients with an event."""
    recurrences: float
    """Their further events, at a cautious guess."""
    noise: float

    @property
    def strength(self) -> float:
        return self.cases / self.noise

    @property
    def event_share(self) -> float:
        return float(np.clip(self.cases / self.patients, 0.1, 1))

    @property
    def plentiful(self) -> bool:
        """Whether one round gives the information so precisely that the fit can take short cuts."""
        return self.strength > 1000 * (self.terms + 5)

    @property
    def intervals(self) -> int:
        return int(np.clip(min(1.1 * self.strength ** (1 / 3), 2 * math.sqrt(self.cases)), 3, MOST_INTERVALS))

    @property
    def knots(self) -> int:
        return int(np.clip(math.log(self.strength / 6, 3), 2, min(6, self.intervals)))

    def periods(self, groups: int, sites: int) -> int:
        affordable = min(math.sqrt(self.strength / groups / 15), _OWN_DRAWS / (groups * sites), self.intervals / 2)
        return max(1, int(affordable)) if groups > 1 else 1

    def error(self, reach: float) -> float:
        """The noise on a coefficient, in standard errors."""
        return reach * self.noise / math.sqrt(SCORE_SHARE * self.cases)

    @property
    def _stretch(self) -> float:
        """What the bounds cut off shrinks fast as they widen, so they widen slowly until the noise is slight.

        Residuals are longer where most patients have an event, and a bias counts for more among many events.
        """
        error = self.error(math.sqrt(self.terms))
        usual = (0.45 / error) ** 0.36 * (self.event_share / 0.45) ** 0.3 * (self.cases / 600) ** 0.08
        return float(np.clip(max(usual, (0.22 / error) ** 0.75), 1, 12))

    @property
    def bounds(self) -> Bounds:
        """Tight bounds lessen the noise. Wide ones keep the fit near Cox's where the model is not quite true."""
        stretch = self._stretch
        events = round(1 + min(self.recurrences / self.cases, 3) * 1.5 * (1 + math.log(stretch)))
        stretch = max(1, stretch / math.sqrt(events))
        intercept = math.sqrt(0.65 * math.sqrt(self.terms))
        reach = math.sqrt(1.1 * self.terms + intercept**2) * stretch
        least = 2.0 * self.terms + 1
        leverage = least * max(1, self.strength / (35 * events * least)) ** 0.85
        return Bounds(reach, min(leverage, 12.0 * (self.terms + 5)), intercept * stretch**0.4, events)

    def widest_axis(self, *, apart: bool) -> float:
        """The most that a skewed term's axis may be widened by, which multiplies the noise on its coefficient.

        Width removes more bias where the axis has weights of its own.
        """
        return float(max(1, ((4.4 if apart else 2.5) / self.error(self.bounds.reach)) ** 0.6))
