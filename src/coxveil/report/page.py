"""Filling the templates. Every value is escaped, and figures are inert images."""

import base64
from collections.abc import Sequence
from datetime import datetime, timezone
from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from coxveil.report.methods import methods_paragraphs
from coxveil.results.base import Result
from coxveil.results.figures import Plot
from coxveil.results.listing import in_words, plural
from coxveil.results.privacy import joint_statement, receipts
from coxveil_core.errors import InputError

_SITES_NAMED = 12


def render_page(results: Sequence[Result], title: str | None = None) -> str:
    if not all(isinstance(result, Result) for result in results):
        raise InputError("A report takes results. Pass each as its own argument, and a title as title='...'.")
    outcomes = [result.outcome for result in results]
    sites = list(dict.fromkeys(site for outcome in outcomes for site in outcome.sites))
    named = f": {in_words(sites)}" if len(sites) <= _SITES_NAMED else ""
    finished = datetime.fromtimestamp(max(outcome.finished for outcome in outcomes), timezone.utc)
    template = _environment().get_template("page.html")
    return template.render(
        title=title or f"Study {in_words(list(dict.fromkeys(outcome.study for outcome in outcomes)))}",
        byline=f"{finished.day} {finished:%B %Y} · {plural(len(sites), 'site')}{named}",
        sections=[(result, result.view()) for result in results],
        methods=methods_paragraphs(results),
        overall=joint_statement(outcomes),
        version=version("coxveil"),
    ).lstrip()


def render_cell(result: Result) -> str:
    """The tables alone, for a notebook."""
    return _environment().get_template("cell.html").render(result=result, view=result.view())


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("coxveil.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(image=_image, receipts=receipts, moment=_moment)
    return environment


def _image(plot: Plot) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(plot.render('svg')).decode()}"


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%d %H:%M:%S} UTC"
