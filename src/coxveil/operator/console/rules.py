"""A policy in plain words. It leaves out where the data is, and how it is laid out."""

from collections.abc import Iterator

from coxveil.operator.console.wording import delta, epsilon
from coxveil_site.policy import Names, Policy, StudyRules, Unprotected

Line = tuple[str, str]


def sections(policy: Policy, study_names: dict[str, str]) -> list[tuple[str, list[Line]]]:
    return [
        ("Who may ask, and for what", list(_access(policy))),
        ("Protection", list(_protection(policy))),
        ("Exact results", list(_exact(policy.unprotected))),
        *(
            (f"Further limits for the study {study_names.get(study, study)}", list(_study(rules)))
            for study, rules in (policy.studies or {}).items()
        ),
    ]


def _access(policy: Policy) -> Iterator[Line]:
    yield "Data set", policy.dataset
    yield "Studies", "Any that the site has joined" if policy.studies is None else _listed(tuple(policy.studies))
    yield from _lists(policy)
    yield "Approval", "Each request waits for an approver" if policy.approval else "Requests run without approval"
    for name in sorted({*policy.analyst_keys, *policy.selector_keys}):
        yield "Fixed identity", f"Only the keys that the policy lists count as {name}"


def _lists(rules: Policy | StudyRules) -> Iterator[Line]:
    narrows = "No further limit" if isinstance(rules, StudyRules) else ""
    yield "Analysts", _listed(rules.analysts, narrows or "Anyone whom an approved study lists")
    yield "Analyses", _listed(rules.analyses, narrows or "All")
    yield "Columns", _listed(rules.columns, narrows or "All that a study lists")
    yield "Last day", str(rules.expires or narrows or "None is set")


def _study(rules: StudyRules) -> Iterator[Line]:
    yield from _lists(rules)
    yield "Budget", "No further limit" if rules.epsilon is None else f"At most {epsilon(rules.epsilon)}"


def _protection(policy: Policy) -> Iterator[Line]:
    yield "Budget", f"{epsilon(policy.budget.epsilon)} with {delta(policy.budget.delta)}, for all studies together"
    yield "One analyst may use", f"At most {epsilon(policy.analyst_epsilon)}" if policy.analyst_epsilon else "All of it"
    trusted = str(policy.honest_sites or "all but one").capitalize()
    yield "Sites trusted", f"{trusted} of a study's sites must keep their noise secret for the guarantee to hold"
    fewest = f"A private job may leave sites out while {policy.min_roster} remain, and then needs more noise from each"
    yield "Absent sites", "Every job needs every site" if policy.min_roster is None else fewest
    countersigned = "Required. A key holder checks each request before the site answers it, and sees the totals"
    yield "Verifier", countersigned if policy.require_verifier else "Not required. A study may still name one"
    if policy.patient_id:
        columns = (policy.patient_id,) if isinstance(policy.patient_id, str) else policy.patient_id
        yield "A patient is known by", ", ".join(columns)
    if policy.one_row_per_patient:
        yield "Rows", "The site states that no patient has two rows"
    if policy.selectors:
        yield "Trusted selectors", f"{', '.join(policy.selectors)} may see total scores without noise"


def _exact(limits: Unprotected | None) -> Iterator[Line]:
    if limits is None:
        yield "Allowed", "No. Every answer has protective noise"
        return
    yield "Allowed", "Yes. A single exact result ends the privacy guarantee of the data set for good"
    yield "Fewest patients", f"{limits.min_cohort:,} at this site, and {limits.min_cell:,} in any group"
    yield "Fewest sites", f"{limits.min_sites:,}"
    yield "Most releases", f"{limits.max_queries:,}"
    for label, allowed in (
        ("Totals for each time", limits.pooled),
        ("This site's own values", limits.own_values),
        ("Resampled patients", limits.replicates),
    ):
        yield label, "Allowed, although they can expose single patients" if allowed else "Not allowed"


def _listed(names: Names, everything: str = "") -> str:
    return everything if names == "all" else ", ".join(names) or "None"
