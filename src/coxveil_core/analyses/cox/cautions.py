"""What a reader of an exact fit must be told."""

from collections.abc import Iterator
from contextlib import suppress

from coxveil_core.analyses.cox.fitting import Fitting
from coxveil_core.analyses.cox.options import Profile
from coxveil_core.analyses.cox.stratified import CoxPoint
from coxveil_core.numerics import cautions
from coxveil_core.numerics.newton import Maximum
from coxveil_core.study.dictionary import Dictionary, Number


def of_estimates(fitting: Fitting, best: Maximum[CoxPoint]) -> Iterator[str]:
    terms, stand_ins = fitting.model.terms, empty_references(fitting, best)
    yield from cautions.of_aliasing(terms, best.free, stand_ins, by_site=not fitting.options.pooled)
    yield from cautions.of_search(
        (terms[column] for column in best.runaway),
        best.converged,
        example="a group has no events",
        remedy="Merge levels, drop the term or add a ridge penalty.",
    )


def empty_references(fitting: Fitting, best: Maximum[CoxPoint]) -> dict[str, str]:
    model, null = fitting.model, fitting.null.sums
    return cautions.empty_references(model.terms, model.labels, model.assign, null.information, null.squares, best.free)


def of_profiles(profiles: tuple[Profile, ...], dictionary: Dictionary) -> Iterator[str]:
    for number, profile in enumerate(profiles, 1):
        for name in outside(profile, dictionary):
            yield (
                f"Profile {number} has {name} = {profile[name]}, outside the study's range. Its predicted survival is "
                "an extrapolation."
            )


def outside(profile: Profile, dictionary: Dictionary) -> list[str]:
    names = []
    for name, value in profile.items():
        # A column that the formula does not use was never read, and may hold any text.
        with suppress(ValueError):
            column = dictionary[name]
            if isinstance(column, Number) and column.range and not column.range[0] <= float(value) <= column.range[1]:
                names.append(name)
    return names
