"""What a person should read before approving a study."""

from typing import Any

import msgspec

from coxveil.analyst.views.listing import printable
from coxveil_core.study.study import Role, Study

_TITLES: dict[Role, str] = {
    "site": "Sites",
    "keyholder": "Key holders",
    "aggregator": "Aggregator",
    "analyst": "Analysts",
}


def study_facts(study: Study) -> dict[str, Any]:
    return {
        "name": study.name,
        **msgspec.to_builtins(study.roster),
        "columns": list(study.columns),
        "fingerprint": study.fingerprint,
    }


def describe(study: Study) -> str:
    roster = study.roster
    rows = {
        "Study": f"{printable(study.name)}, revision {roster.revision}{', closed' if roster.closed else ''}",
        "Id": roster.id,
        **{title: ", ".join(roster.names(role)) or "none" for role, title in _TITLES.items()},
        "Key": f"number {roster.key_epoch}; any {roster.threshold} of the {len(roster.holders)} key holders open a sum",
        "Selector": roster.selector or "none",
        "Verifier": f"{roster.verifier}, who sees every sum and result" if roster.verifier else "none",
        "Columns": ", ".join(map(printable, study.columns)),
        "Fingerprint": study.fingerprint,
    }
    return "\n".join(f"{title:<13}{text}" for title, text in rows.items())


def changes(old: Study, new: Study) -> list[str]:
    before, after = old.roster, new.roster
    found = [f"removes the {card.role} {card.name}" for card in before.parties if card not in after.parties]
    found += [f"adds the {card.role} {card.name}" for card in after.parties if card not in before.parties]
    found += [
        f"{'adds' if name not in old.columns else 'removes' if name not in new.columns else 'redefines'} "
        f"the column {printable(name)}"
        for name in old.columns | new.columns
        if msgspec.json.encode(old.columns.get(name)) != msgspec.json.encode(new.columns.get(name))
    ]
    settings = {
        f"renames the study to {printable(new.name)}": old.name != new.name,
        f"moves the threshold from {before.threshold} to {after.threshold}": before.threshold != after.threshold,
        f"makes the selector {after.selector or 'nobody'}": before.selector != after.selector,
        f"makes the verifier {after.verifier or 'nobody'}": before.verifier != after.verifier,
        "replaces the joint key": before.key_epoch != after.key_epoch,
        "closes the study and destroys its keys": after.closed and not before.closed,
    }
    return found + [text for text, changed in settings.items() if changed]
