"""Knots that were taken from the data, in a manuscript's words."""

from coxveil.analyst.views.listing import in_words
from coxveil_core.study.data_splines import Knots


def knots_sentences(knots: Knots) -> list[str]:
    sentences = []
    for label, (low, *inner, high) in knots.items():
        interior = f"interior knots at {in_words([f'{knot:g}' for knot in inner])}" if inner else "no interior knot"
        sentences.append(f"The natural spline {label} had {interior}, and boundary knots at {low:g} and {high:g}.")
    return sentences
