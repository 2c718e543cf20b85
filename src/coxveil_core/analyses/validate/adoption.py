"""From a Cox fit, saved or an earlier step of a plan, to the numbers of a given model."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import structs

from coxveil_core.analyses.cox.baseline import TIME_TOLERANCE
from coxveil_core.analyses.validate.options import ValidateOptions
from coxveil_core.engine.analysis import Sequel, encode_result
from coxveil_core.errors import InputError
from coxveil_core.study.codes import quoted

FITS = "cox", "private-cox"
NO_BASELINE = (
    "A private validation cannot estimate the model's baseline survival. Give it as `baseline`, or validate a fit "
    "that kept one baseline for all sites, with `pooled` and `baseline`."
)
Json = Mapping[str, Any]
_UNSUITED = {
    "fine_gray": "A Fine-Gray model predicts a cumulative incidence, which these measures do not judge.",
    "periods": "A coefficient that changes over time gives a patient no single score.",
}


def _require_suited(fit_options: Json) -> None:
    for option, reason in _UNSUITED.items():
        if fit_options.get(option):
            raise InputError(f"A fit with {option} cannot be validated. {reason}")


def _require_kept(fit_options: Json, times: Sequence[float]) -> None:
    kept = fit_options.get("times")
    if kept and (lacking := [time for time in times if time not in kept]):
        raise InputError(
            f"The fit keeps its baseline at the times {', '.join(f'{time:g}' for time in kept)}, and not at "
            f"{lacking[0]:g}. Validate at those, or fit with other times."
        )


def adopted(fit_options: Json, result: Json, times: Sequence[float]) -> dict[str, Any]:
    """Fields of `ValidateOptions`. They include a baseline if the fit kept just one."""
    _require_suited(fit_options)
    fields: dict[str, Any] = {
        "coefficients": {row["term"]: row["estimate"] or 0.0 for row in result["coefficients"]},
        "knots": {label: tuple(knots) for label, knots in result.get("knots", {}).items()},
    }
    if len(baselines := result.get("baselines", ())) != 1 or not times:
        return fields
    _require_kept(fit_options, times)
    steps = [None, *baselines[0]["log_hazard"]]
    logs = [steps[bisect_right(baselines[0]["time"], time * (1 + TIME_TOLERANCE))] for time in times]
    if logs[-1] is None:
        raise InputError(f"The fit had no event by the time {times[-1]:g}, so it predicts none. Use a later time.")
    # At a score of zero the survival may round to 0 or 1.
    survival = tuple(1.0 if log is None else math.exp(-math.exp(log - logs[-1])) for log in logs)
    return fields | {"baseline": survival, "centre": -logs[-1]}


def _check(options: ValidateOptions, analysis: str, fit: object) -> None:
    if analysis not in FITS:
        raise InputError(f"The model must be a Cox fit, and the step {quoted(options.model)} is {analysis}.")
    fit_options = msgspec.to_builtins(fit)
    _require_suited(fit_options)
    if options.baseline:
        return
    if fit_options.get("baseline") and (fit_options.get("pooled") or fit_options.get("baseline_site")):
        _require_kept(fit_options, options.times)
    elif analysis != "cox":
        raise InputError(NO_BASELINE)


def _complete(options: ValidateOptions, fit: object, result: object) -> ValidateOptions:
    times, values = () if options.baseline else options.times, msgspec.json.decode(encode_result(result))
    return structs.replace(options, model=None, **adopted(msgspec.to_builtins(fit), values, times))


AFTER_A_FIT = Sequel[ValidateOptions](lambda options: options.model, _check, _complete)
