"""Filling the templates. Every value is escaped, and figures are inert images."""

import base64
from collections.abc import Sequence
from datetime import datetime, timezone
from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from coxveil.analyst.report.methods import methods_paragraphs
from coxveil.analyst.report.section import Section
from coxveil.analyst.views.assurance import assurance_statement
from coxveil.analyst.views.figures import Plot
from coxveil.analyst.views.listing import Listing, in_words, plural
from coxveil.analyst.views.privacy import joint_statement, receipts
from coxveil_core.engine.outcome import Outcome

_SITES_NAMED = 12


def render_page(results: Sequence[Section], title: str | None = None) -> str:
    outcomes = [result.outcome for result in results]
    template = environment().get_template("page.html")
    return template.render(
        title=title or f"Study {in_words(list(dict.fromkeys(outcome.study for outcome in outcomes)))}",
        byline=byline(outcomes),
        sections=[(result, result.view()) for result in results],
        methods=methods_paragraphs(results),
        overall=joint_statement(outcomes),
        version=version("coxveil"),
    ).lstrip()


def render_cell(result: Section) -> str:
    """The tables alone, for a notebook."""
    return environment().get_template("cell.html").render(result=result, view=result.view())


def byline(outcomes: Sequence[Outcome]) -> str:
    sites = list(dict.fromkeys(site for outcome in outcomes for site in outcome.sites))
    named = f": {in_words(sites)}" if len(sites) <= _SITES_NAMED else ""
    finished = datetime.fromtimestamp(max(outcome.finished for outcome in outcomes), timezone.utc)
    return f"{finished.day} {finished:%B %Y} · {plural(len(sites), 'site')}{named}"


@cache
def environment() -> Environment:
    templates = Environment(
        loader=PackageLoader("coxveil.analyst.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(image=_image, csv=_csv, download=_data_url, receipts=receipts, moment=_moment)
    templates.filters["assurance"] = assurance_statement
    return templates


def _data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _csv(listing: Listing) -> str:
    return _data_url(listing.csv_file(), "text/csv")


def _image(plot: Plot) -> str:
    return _data_url(plot.render("svg"), "image/svg+xml")


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%d %H:%M:%S} UTC"
