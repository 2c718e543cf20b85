"""What a column's name suggests about its role, where no formula or study says."""

import re
from collections.abc import Iterable, Iterator, Sequence

from coxveil_site.sources.headers import header_key

_PERSON = "(patient|subject|person|participant|pat|pt|subj)"
_ID = re.compile(r"(patient|subject|person|pat)? ?id|usubjid|subjid|mrn")
_LIKELY_ID = re.compile(rf"{_PERSON} ?(id|identifier|no|nr|num|number|code|key)?|(record|case|study) ?id|pid")
_UNIT = "(days|weeks|months|years)"
_OUTCOME = "(os|pfs|dfs|rfs|efs|dss|fu|follow ?up|surv(ival)?|overall survival|event|death|obs|cens(or)?|relapse)"
_START = "(t ?)?(start|entry|begin)( ?time)?|time ?(start|0|1)|t0"
_STOP = "(t ?)?(stop|exit|end)( ?time)?|time ?(stop|end|2)"
_TIME = re.compile(
    rf"[dfrst]?time|t|t?start|t?stop|(start|stop|entry|exit|end) ?time|time ?[12]|duration|follow ?up|{_UNIT}"
    rf"|{_OUTCOME} ?(time|{_UNIT})|(time|{_UNIT}) (to .*|{_OUTCOME})|time \(?(in )?{_UNIT}\)?"
)
_EVENT = re.compile(r"(.* )?(status|event)|e|death|dead|died")


def role(name: str, others: Iterable[str]) -> str:
    """`id`, `time`, `event` or nothing. A name such as `protime` is a time only if no other is plainly one."""
    key = header_key(name)
    if _ID.fullmatch(key):
        return "id"
    if _TIME.fullmatch(key) or (key.endswith("time") and not any(_TIME.fullmatch(header_key(n)) for n in others)):
        return "time"
    return "event" if _EVENT.fullmatch(key) else ""


def may_be_id(name: str) -> bool:
    """Wider than `role`, for a guess that changes no result."""
    return any(pattern.fullmatch(header_key(name)) for pattern in (_ID, _LIKELY_ID))


def interval_pairs(times: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The time columns that look like the start and the stop of an interval."""
    for start in (name for name in times if re.fullmatch(_START, header_key(name))):
        others = [name for name in times if name != start]
        stops = [name for name in others if re.fullmatch(_STOP, header_key(name))] or others
        if len(stops) == 1:
            yield start, stops[0]
