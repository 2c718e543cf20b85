"""The models and options that a Fine–Gray fit takes."""

from coxveil_core.analyses.cox.options import GRID_TRANSFORMS, CoxOptions
from coxveil_core.errors import InputError
from coxveil_core.study.codes import listed
from coxveil_core.study.model import Model


def check_fine_gray(model: Model, options: CoxOptions) -> None:
    if len(model.causes) < 2:
        raise InputError("A Fine–Gray model needs an event column with competing `causes` in the study file.")
    if len(model.outcomes) == len(model.causes):
        raise InputError(
            "A Fine–Gray model needs one cause as the event, and another to compete with it. Name the event, as in "
            f'Surv(time, status == "relapse"). The causes are {listed(model.causes)}.'
        )
    refused = {
        "periods": options.periods,
        "start times": model.has_start and not options.periods,
        "concordance": options.concordance,
        f"zph on the {options.zph} scale": options.zph in GRID_TRANSFORMS,
        "predict": options.profiles,
    }
    if clashes := [name for name, asked in refused.items() if asked]:
        raise InputError(f"A Fine–Gray model cannot be combined with {', '.join(clashes)}.")
