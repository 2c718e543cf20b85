"""What a plan would do, and whether the sites would accept it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from coxveil.analyst.command import Request
from coxveil.analyst.views.explanation import labelled
from coxveil_core.wire.explanation import Explanation, explain
from coxveil_core.wire.jobs import task_for
from coxveil_core.wire.messages import Verdict

if TYPE_CHECKING:
    from coxveil.analyst.client import Analyst


class SiteAnswer(Struct, frozen=True):
    """`accepts` is None if the site did not answer. With `approval`, its operator still has to agree."""

    accepts: bool | None
    approval: bool
    cause: str


@dataclass(frozen=True, repr=False)
class PlanCheck:
    """`explanation` has the words that each site's operator would see, and `sites` each site's own signed answer."""

    explanation: Explanation
    sites: dict[str, SiteAnswer]
    local: bool

    @property
    def accepted(self) -> bool:
        return all(answer.accepts for answer in self.sites.values())

    def to_json(self) -> str:
        fields = msgspec.structs.asdict(self.explanation) | {"sites": self.sites, "accepted": self.accepted}
        return msgspec.json.encode(fields).decode()

    def text(self) -> str:
        answers = [f"{site}: {answer.cause}" for site, answer in self.sites.items()]
        note = "No row was read and nothing was reserved. An exact step can still be refused for too small a group."
        if self.local:
            note = "These are your own files, and they allow anything. Ask a running federation for its sites' answers."
        sites = [("" if index else "Sites", text) for index, text in enumerate(answers)]
        return labelled([*self.explanation.lines(), *sites, ("Note", note)])

    __repr__ = text


def check(analyst: "Analyst", request: Request, roster: tuple[str, ...] = (), *, local: bool) -> PlanCheck:
    words = explain(task_for(request.analysis, request.options, analyst.study, roster), request.rho)
    verdicts = analyst.propose(
        request.analysis.name, request.options, rho=request.rho, delta=request.delta, sites=roster
    )
    return PlanCheck(words, {site: _answer(verdict) for site, verdict in verdicts.items()}, local)


def _answer(verdict: Verdict | None) -> SiteAnswer:
    if verdict is None:
        return SiteAnswer(None, False, "No answer. It is offline, or its Coxveil is too old for plans.")
    if verdict.objection:
        return SiteAnswer(False, verdict.approval, f"Would refuse. {verdict.objection}")
    return SiteAnswer(True, verdict.approval, f"Would accept{', if its operator approves' * verdict.approval}.")
