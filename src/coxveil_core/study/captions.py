"""A model in a reader's words. A result carries these, since it is read without the study file."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.model import Model
from coxveil_core.study.predictors import Predictors
from coxveil_core.study.syntax import Node
from coxveil_core.study.terms import Expansion
from coxveil_core.study.variables import Factor, Variable, compile_variable


class Caption(Struct, frozen=True):
    """One coefficient: `arm: hormone` for R's `armhormone`. A factor's own term also names its `reference` row."""

    label: str
    reference: str | None = None


class Captions(Struct, frozen=True):
    """`terms` follows the coefficients. `composite` lists the causes, if the event is any of several."""

    terms: list[Caption]
    composite: list[str]
    formula_terms: list[str] = []
    """The term of the formula that each coefficient belongs to."""


def captions_of(model: Predictors, dictionary: Dictionary) -> Captions:
    """From public facts alone, so a private result may carry them."""
    nodes = Expansion(model.side).variables
    by_term = [_pieces(term, nodes, dictionary) for term in model.labels]
    terms = [_caption(name, by_term[term]) for name, term in zip(model.terms, model.assign, strict=True)]
    return Captions(
        terms, list(model.composite) if isinstance(model, Model) else [], [model.labels[term] for term in model.assign]
    )


def _pieces(term: str, nodes: Mapping[str, Node], dictionary: Dictionary) -> dict[str, Caption]:
    """A caption for each name that a variable of this term can put in a coefficient's name."""
    inside = (node for label, node in nodes.items() if f":{label}:" in f":{term}:")
    return dict(piece for node in inside for piece in _named(node, compile_variable(node, dictionary)))


def _named(node: Node, variable: Variable) -> Iterator[tuple[str, Caption]]:
    subject = _subject(node)
    if isinstance(variable, Factor):
        words = {"FALSE": "no", "TRUE": "yes"} if variable.coerced else {}
        labels = [f"{subject}: {words.get(level, level)}" for level in variable.levels]
        for level, label in zip(variable.levels, labels, strict=True):
            yield variable.label + level, Caption(label, labels[0])
    else:
        for suffix in variable.suffixes:
            yield variable.label + suffix, Caption(f"{subject}: spline {suffix}" if suffix else subject)


def _subject(node: Node) -> str:
    """What a variable is about, without the function that only codes it."""
    while node.calls("factor", "as.factor", "relevel", "cut", "I") and not node.marks[0]:
        node = node.parts[0].bare
    if node.calls("ns") and ("knots" in node.marks or "df" in node.marks) and not node.marks[0]:
        node = node.parts[0].bare
    return node.value if node.kind == "name" else str(node)


def _caption(name: str, pieces: Mapping[str, Caption]) -> Caption:
    if name in pieces:
        return pieces[name]
    labels, rest = [], f"{name}:"
    # A level may itself hold a colon, so the longest name that fits comes first.
    while fitting := [piece for piece in pieces if rest.startswith(f"{piece}:")]:
        piece = max(fitting, key=len)
        labels.append(pieces[piece].label)
        rest = rest.removeprefix(f"{piece}:")
    return Caption(name if rest else " × ".join(labels))
