"""A private fit takes the exact fit's options, and refuses by name those that have no private form."""

from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.inference import normal_quantile
from coxveil_core.errors import InputError


def require_private_form(options: CoxOptions) -> None:
    """`ties` is accepted and has no effect, because the private model needs no rule for ties."""
    asked = {
        "case weights": options.weights is not None,
        "robust standard errors": options.robust,
        "a ridge penalty": options.ridge != 0,
        "concordance": options.concordance,
        "the proportional-hazards test (zph)": options.zph is not None,
        "tests of nested models": bool(options.nested),
        "predicted survival": bool(options.profiles or options.times) or options.baseline_site is not None,
    }
    if refused := [name for name, wanted in asked.items() if wanted]:
        raise no_private_form(", ".join(refused))
    normal_quantile(options.level)


def no_private_form(name: str) -> InputError:
    return InputError(f"A private fit cannot give {name}. Leave that out, or fit without ε where the sites allow it.")
