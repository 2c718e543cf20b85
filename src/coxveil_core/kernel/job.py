"""One job at one site: each part of a round goes to the responder of its step, on that step's rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from coxveil_core.errors import RefusalError
from coxveil_core.kernel.allotment import declined
from coxveil_core.kernel.bundle import Part, parts_of
from coxveil_core.kernel.derivation import fold_weights, patient_weights, resampled, with_derived, with_draws
from coxveil_core.kernel.noise import Noise
from coxveil_core.kernel.query import LOCKSTEP, Answer, Query
from coxveil_core.kernel.responder import Responder
from coxveil_core.kernel.statistic import Scope, SiteHalf
from coxveil_core.kernel.steps import Node
from coxveil_core.study.table import Census, Table

_KEPT_VALUES = 2**24
"""Steps stay prepared while their tables hold this many values together. Others are prepared again when asked."""
_KEPT_PRIVATE_STEPS = 16
"""A private job counts steps instead, so that what it keeps does not follow the rows."""


@dataclass(frozen=True)
class _Visit:
    """A step, on one replicate or with one set of numbers for its derived columns."""

    node: Node
    name: str = ""
    replicate: int = 0
    numbers: tuple[float, ...] = ()


_Path = tuple[_Visit, ...]


class JobResponder:
    """`secret` seeds all that is drawn. `screen` sees the census of each unprotected step before it answers."""

    def __init__(
        self, root: Node, site: int, table: Table, secret: bytes, screen: Callable[[Census], None] = lambda _: None
    ) -> None:
        self._root, self._site, self._secret, self._screen = root, site, secret, screen
        self._table = table.only(root.whole_needs().columns)
        self._private = root.step.analysis.private
        values = max(1, self._table.rows * len(self._table.columns))
        self._room = _KEPT_PRIVATE_STEPS if self._private else max(2, _KEPT_VALUES // values)
        self._room += len(root.allotted)  # every round of a plan visits each of its steps
        self._kept: dict[object, tuple[Responder, list[object]]] = {}
        self._noiseless = defaultdict[tuple[str, ...], Counter[str]](Counter)
        self.declined: set[str] = set()
        """The steps with a share that `screen` has refused. The job's other steps go on."""
        if not root.allotted:
            self._responder((_Visit(root),))

    def answer(self, query: Query, noise: Noise) -> Answer:
        """In a private job, every refusal comes before any patient's vector is computed."""
        self._root.vet(query)
        if self._private or not self._root.allotted:
            return self._answer((_Visit(self._root),), query, noise)
        parts = parts_of(query, len(self._root.scope.sites))
        answers: list[Any] = [self._answer_or_decline(part, noise) for part in parts]
        answer: Answer = np.concatenate(answers)
        return answer

    def _answer_or_decline(self, part: Part, noise: Noise) -> Answer:
        path = _Visit(self._root), _Visit(self._root.child(part), part.step, part.replicate, part.numbers)
        try:
            if part.step not in self.declined:
                return self._answer(path, part.query, noise)
        except RefusalError as refusal:
            if refusal.reason != "policy":
                raise
            self.declined.add(part.step)
        return declined(part.query.slots(len(self._root.scope.sites)), self._site)

    def _answer(self, start: _Path, query: Query, noise: Noise) -> Answer:
        leaves = list(self._leaves(start, query))
        if self._private and len(leaves) > 1:
            # This only vets each part, so a step that is not kept need not prepare its rows for it.
            for path, leaf in leaves:
                responder, _ = self._kept.get(_key(path)) or self._build(path, self._table.take(slice(0)))
                responder.patient_vectors(leaf)
        answers: list[Any] = [self._responder(path)[0].answer(leaf, noise) for path, leaf in leaves]
        answer: Answer = np.concatenate(answers)
        return answer

    def _leaves(self, path: _Path, query: Query) -> Iterator[tuple[_Path, Query]]:
        node = path[-1].node
        if query.statistic != LOCKSTEP:
            yield path, query
            return
        for part in parts_of(query, len(node.scope.sites)):
            inner = (_Visit(node.child(part), part.step, part.replicate, part.numbers),) if part.step else ()
            yield from self._leaves(path + inner, part.query)

    def _responder(self, path: _Path) -> tuple[Responder, list[object]]:
        """With it, what an unprotected step prepared, for a step within it that would prepare the same."""
        key = _key(path)
        if key not in self._kept:
            # A replicate has no census of its own: the steps around it are screened in its place.
            real = next((depth for depth, visit in enumerate(path) if visit.replicate), len(path))
            if not self._private and len(path) > 1:
                self._responder(path[: min(real, len(path) - 1)])
            built = self._build(path, self._table)
            if not self._private and real == len(path) and not path[-1].node.allotted:
                self._screen(built[0].census())
            if len(self._kept) >= self._room:
                self._kept.popitem()  # the newest, since rounds visit steps in a cycle and would always miss the oldest
            self._kept[key] = built
        return self._kept[key]

    def _build(self, path: _Path, table: Table) -> tuple[Responder, list[object]]:
        node, prepared = path[-1].node, list[object]()
        analysis = node.step.analysis
        shared = self._responder(path[:-1])[1] if not self._private and _prepares_alike(path) else []

        # Deriving is part of preparing, so in a private job it too runs on blocks, and a failure costs one patient.
        def prepare(rows: Table, scope: Scope, options: object, site: int) -> object:
            data = shared[0] if shared else analysis.prepare(self._seen(path, rows), scope, options, site)
            if not self._private:
                prepared.append(data)
            return data

        needs = replace(node.needs, columns=frozenset(table.columns))
        half: SiteHalf[Any, Any] = replace(analysis, prepare=prepare, needs=lambda _scope, _options: needs)
        noiseless = self._noiseless[tuple(visit.name for visit in path)]
        return Responder(half, node.step.options, node.scope, self._site, table, noiseless), prepared

    def _seen(self, path: _Path, table: Table) -> Table:
        for visit in path:
            step, number = visit.node.step, visit.replicate
            if step.folded:
                table = resampled(table, fold_weights(self._secret, number, step.replicates // 2, table.patients))
            elif number:
                table = resampled(table, patient_weights(self._secret, number, table.patients))
            numbers = np.array(visit.numbers)
            if step.draws:
                table = with_draws(table, step.draws, numbers[: step.draws.length], self._secret, self._site)
                numbers = numbers[step.draws.length :]
            table = with_derived(table, step.derived, numbers)
        return table.only(path[-1].node.needs.columns)


def _key(path: _Path) -> object:
    return tuple((visit.name, visit.replicate, visit.numbers) for visit in path)


def _prepares_alike(path: _Path) -> bool:
    if len(path) < 2:
        return False
    outer, step = path[-2].node.step, path[-1].node.step
    same = step.analysis.prepare is outer.analysis.prepare and step.options == outer.options
    return same and not step.derived and not step.replicates and not step.draws
