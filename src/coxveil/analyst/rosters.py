"""Choosing a private job's roster before it is signed, from the sites' own signed answers."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from coxveil.analyst.arguments import checked
from coxveil.analyst.command import Request
from coxveil_core.errors import InputError, JobError
from coxveil_core.study.codes import listed, quoted
from coxveil_core.wire.messages import Verdict
from coxveil_core.wire.rosters import EXACT_NEEDS_ALL

if TYPE_CHECKING:
    from coxveil.analyst.client import Analyst

ANSWER_SECONDS = 5.0


@dataclass(frozen=True)
class RosterChoice:
    """The sites that a job may use, or else all. With `fewest`, it goes without any that are silent or would refuse."""

    named: tuple[str, ...] = ()
    fewest: int | None = None

    @classmethod
    def of(cls, roster: object, min_roster: object) -> "RosterChoice":
        if roster is not None and not (
            isinstance(roster, list | tuple | set) and roster and all(isinstance(name, str) for name in roster)
        ):
            raise InputError(f"The roster must be a list of one or more sites' names, not {roster!r}.")
        fewest = checked("min_roster", min_roster, int | None)
        if fewest is not None and fewest < 1:
            raise InputError(f"A roster needs at least one site, so its minimum cannot be {fewest}.")
        return cls(tuple(sorted(set(roster or ()))), fewest)

    def among(self, sites: Sequence[str], *, private: bool = True) -> tuple[str, ...]:
        """The candidates, out of the study's `sites`."""
        if not private and (self.named or self.fewest):
            raise InputError(EXACT_NEEDS_ALL)
        for name in (name for name in self.named if name not in sites):
            raise InputError(f"There is no site named {quoted(name)}. Choose from {listed(sites)}.")
        candidates = self.named or tuple(sites)
        if len(candidates) < (self.fewest or 0):
            raise InputError(f"The roster's minimum is {self.fewest} sites, and there are only {len(candidates)}.")
        return candidates

    def settle(
        self, analyst: "Analyst", request: Request, deadline: float, say: Callable[[str], None]
    ) -> tuple[str, ...]:
        """The sites to sign the job for, where none stands for all. It waits `deadline` seconds for enough of them."""
        candidates = self.among(analyst.study.roster.sites, private=request.rho is not None)
        if self.fewest is None:
            return self.named
        until, said = time.monotonic() + deadline, ""
        while True:
            poll = _poll(analyst, request, candidates, self.fewest)
            if len(poll.willing) >= self.fewest:
                for cause in poll.causes:
                    say(f"Going on without {cause}")
                return poll.willing
            shortfall = f"The job needs {self.fewest} sites, and {len(poll.willing)} would take part."
            shortfall = " ".join([shortfall, *poll.causes])
            if not poll.may_improve:
                raise JobError(f"{shortfall} Nothing was spent.")
            if time.monotonic() >= until:
                raise JobError(f"The deadline passed. {shortfall} Nothing was spent.")
            if shortfall != said:
                say(f"Waiting. {(said := shortfall)}")


@dataclass
class _Poll:
    willing: tuple[str, ...]
    causes: list[str]
    """Why each other site is left out."""
    may_improve: bool = False
    """Whether the silent sites could make up the minimum."""


def _poll(analyst: "Analyst", request: Request, candidates: tuple[str, ...], fewest: int) -> _Poll:
    """A site that accepts one roster may refuse a smaller one, so those that remain are asked again."""
    poll, name = _Poll(candidates, []), request.analysis.name
    while len(sites := poll.willing) >= fewest:
        try:
            verdicts = analyst.propose(
                name, request.options, rho=request.rho, delta=request.delta, wait=ANSWER_SECONDS, sites=sites
            )
        except JobError as silence:
            return _Poll((), [str(silence)], may_improve=True)
        unwilling = {site: cause for site, verdict in verdicts.items() if (cause := _objection(verdict))}
        if not unwilling:
            break
        silent = sum(verdict is None for verdict in verdicts.values())
        poll.willing = tuple(site for site in sites if site not in unwilling)
        poll.causes += [f"{site}: {cause}" for site, cause in unwilling.items()]
        poll.may_improve |= silent > 0 and len(poll.willing) + silent >= fewest
    return poll


def _objection(verdict: Verdict | None) -> str:
    return f"It did not answer within {ANSWER_SECONDS:g} seconds." if verdict is None else verdict.objection
