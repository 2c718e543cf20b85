"""One imputation's chain. In each round the sites complete their rows, and every model is then drawn afresh."""

import numpy as np

from coxveil_core.analyses.imputation.inventory import Inventory
from coxveil_core.analyses.imputation.statistics import MODELS, Cycle, model_layout
from coxveil_core.analyses.imputation.variables import Equations
from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics.algebra import symmetric

CYCLES, MOST_CYCLES = 10, 30
_PRECISION = 2.5**-2
"""Of a normal prior on each standardised coefficient. It keeps a model finite under separation or aliasing."""
_SITE_PRECISION = 1.0
"""A site that lacks a column draws its own level from this prior alone: about one residual deviation."""
_LONGEST_STEP = 2.0
_HEADROOM = 2.0**12


class Sampler:
    """All coefficients start at zero, where the sites draw each variable from its own margin."""

    def __init__(self, equations: Equations, inventory: Inventory, imputation: int) -> None:
        self._equations, self._inventory = equations, inventory
        self.numbers = equations.layout.pack(
            imputation=imputation,
            cycle=0,
            centre=inventory.centre,
            spread=inventory.spread,
            complete=equations.complete(inventory.columns),
            noise=1,
            coefficients=0,
        )
        self._drawn = equations.layout.unpack(self.numbers)
        self._modes = np.zeros_like(self._drawn["coefficients"])
        self._prior = np.full(equations.width, _PRECISION)
        self._prior[equations.site_block] = _SITE_PRECISION
        self.cycles, self.unsettled = 0, list[int]()

    def run(self, sums: Sums) -> None:
        """A discrete model takes one Newton step in each cycle, and the chain goes on while such a step is long."""
        equations, fitted = self._equations, tuple(self._inventory.columns)
        layouts = [model_layout(equations, equations.variables[index]) for index in fitted]
        ends = np.cumsum([layout.length for layout in layouts])
        while self.cycles < (MOST_CYCLES if self.unsettled else CYCLES):
            cycle, bounds = Cycle(self.numbers, self._modes, fitted), _HEADROOM * self._inventory.rows
            totals, self.unsettled = sums.exact(MODELS, cycle, ends[-1], bounds=bounds), []
            for index, layout, total in zip(fitted, layouts, np.split(totals, ends[:-1]), strict=True):
                draw = self._draw_discrete if equations.variables[index].discrete else self._draw_linear
                draw(index, sums.rng, **layout.unpack(total))
            self.cycles += 1
            self._drawn["cycle"][...] = self.cycles
            sums.report(f"Imputing: cycle {self.cycles}")

    def _draw_linear(self, index: int, rng: np.random.Generator, **sums: Floats) -> None:
        """The residual deviation and then the coefficients, from their posterior, as in mice's `norm`."""
        variable, products = self._equations.variables[index], symmetric(sums["products"], self._equations.width)
        others, own = self._equations.others(variable), variable.block.start
        gram = products[np.ix_(others, others)]
        half = _inverse_root(gram + np.diag(self._prior[others]))
        explained = half @ products[others, own]
        df = products[0, 0] - float(((half @ gram) * half).sum())
        noise = np.sqrt(max(products[own, own] - explained @ explained, 0.0) / rng.chisquare(df))
        coefficients = (explained + noise * rng.standard_normal(len(half))) @ half
        self._drawn["noise"][index] = noise
        self._drawn["coefficients"][self._equations.models[index], others] = coefficients

    def _draw_discrete(self, index: int, rng: np.random.Generator, **sums: Floats) -> None:
        """From the normal approximation to the posterior, as in mice's `logreg`."""
        variable, rows = self._equations.variables[index], self._equations.models[index]
        others = self._equations.others(variable)
        mode, prior = self._modes[rows, others].ravel(), np.tile(self._prior[others], variable.outputs)
        half = _inverse_root(symmetric(sums["information"], len(mode)) + np.diag(prior))
        slope = half @ (sums["score"] - prior * mode)
        step = slope @ half
        # Even a settled mode moves by about a standard error in each direction, as the other columns are drawn anew.
        if slope @ slope > 4 * len(mode) + 10:
            self.unsettled.append(index)
        mode += step * _LONGEST_STEP / max(float(np.abs(step).max()), _LONGEST_STEP)
        self._modes[rows, others] = mode.reshape(variable.outputs, -1)
        drawn = mode + rng.standard_normal(len(mode)) @ half
        self._drawn["coefficients"][rows, others] = drawn.reshape(variable.outputs, -1)


def _inverse_root(precision: Floats) -> Floats:
    """H, where HᵀH is the covariance."""
    return np.asarray(np.linalg.inv(np.linalg.cholesky(precision)), np.float64)
