"""Each kind of ledger entry in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec

from coxveil.analyst.views.listing import plural
from coxveil.operator.console import wording
from coxveil_core.kernel import zcdp
from coxveil_core.wire import records
from coxveil_core.wire.records import Decision, Entry, PolicyChange, Question, Release, Screening

_ENDS = "This ended the privacy guarantee."
_FIXED: dict[type[records.Event], tuple[str, str]] = {
    records.Creation: ("Ledger created", "The site began its record of this data set."),
    records.Reload: ("Data reloaded", "The site read its patient data again. What had been spent still counts."),
    records.Repricing: ("Spending repriced", "The policy trusts fewer other sites, so past answers now cost more."),
    records.Recovery: ("Ledger recovered", "Entries were lost. The spending was restored from key holders' receipts."),
    records.Retirement: ("Ledger retired", "The spending went on to the ledger of the site's new identity."),
    records.Voiding: ("Guarantee ended", "The operator declared that the guarantee does not hold for a patient."),
}


@dataclass(frozen=True)
class Row:
    """`rho` and `rounds` are those of the releases that it stands for."""

    sequence: int
    when: str
    title: str
    words: str
    grave: bool = False
    study: str = ""
    job: str = ""
    rho: float = 0.0
    rounds: int = 0
    settings: str = ""

    @property
    def text(self) -> str:
        return f"{self.words}, in {plural(self.rounds, 'round')}." if self.rounds else self.words

    @cached_property
    def searched(self) -> str:
        return f"{self.when} {self.title} {self.words} {self.settings} {self.study} {self.job}".casefold()

    def followed_by(self, later: "Row") -> "Row":
        return replace(self, rho=self.rho + later.rho, rounds=self.rounds + later.rounds)


class Narrator:
    """Give it every entry in order, since a change of policy is told against the policy before."""

    def __init__(self) -> None:
        self._policy: dict[str, Any] | None = None

    def row(self, entry: Entry) -> Row:
        event = entry.event
        row = Row(entry.sequence, wording.moment(entry.time), *self._words(entry))
        if isinstance(event, Question | Decision | Release | Screening):
            row = replace(row, study=event.study, job=event.job)
        if isinstance(event, Question):
            return replace(row, settings="; ".join(_wishes(msgspec.json.decode(event.options))))
        if isinstance(event, Release):
            return replace(row, rho=event.charge.rho, rounds=1, grave=bool(event.charge.unprotected))
        return replace(row, grave=isinstance(event, Screening | records.Voiding))

    def _words(self, entry: Entry) -> tuple[str, str]:
        match entry.event:
            case Question() as question:
                return "Request", _asked(question, entry.delta)
            case Decision(approved=approved, person=person, analyst=analyst, reason=reason):
                verb = "approved" if approved else "denied"
                return verb.title(), f"{person} {verb} the request from {analyst}." + f" Reason: {reason}" * bool(
                    reason
                )
            case Release(analyst=analyst, analysis=analysis, charge=charge, verifier=verifier):
                kind = "unprotected" if charge.unprotected else "protected"
                checked = f"verified by {verifier}" if verifier else "with no verifier"
                return (
                    f"{kind.title()} answer",
                    f"The site sent {kind} totals for {_kind(analysis)} by {analyst}, {checked}",
                )
            case Screening(analyst=analyst):
                return "Unprotected refusal", f"A request from {analyst} failed on the patients' rows. {_ENDS}"
            case PolicyChange(policy=policy):
                before, self._policy = self._policy, policy
                if before is None:
                    return "Policy recorded", f"The budget is {wording.epsilon(entry.epsilon_budget)}."
                return "Policy changed", "; ".join(records.policy_changes(before, policy))
            case records.Creation(carried=carried) if carried:
                return "Ledger created", "It starts from the spending of the site's previous identity."
        return _FIXED[type(entry.event)]


def _asked(question: Question, delta: float) -> str:
    rho, options = question.rho, msgspec.json.decode(question.options)
    cost = "with no privacy guarantee" if rho is None else f"at {wording.epsilon(zcdp.stated_epsilon(rho, delta))}"
    what = f"the plan “{options['name']}”" if question.analysis.endswith("plan") else _kind(question.analysis)
    reads = f"It reads {', '.join(question.columns)}." if question.columns else "It reads no column."
    return f"{question.analyst} asked for {what}, {cost}. {reads}"


def _kind(analysis: str) -> str:
    return "a plan" if analysis.endswith("plan") else f"an analysis ({analysis})"


def _wishes(options: object) -> Iterator[str]:
    """The options that hold words, such as formulas, filters and a plan's purpose. The export has the numbers too."""
    for key, value in options.items() if isinstance(options, dict) else ():
        values = value if isinstance(value, list) else [value]
        if texts := [one for one in values if isinstance(one, str) and one and key != "name"]:
            yield f"{key}: {', '.join(texts)}"
        for nested in values:
            yield from _wishes(nested)
