"""A table as a journal prints it. The CSV beside it keeps every column, at full precision."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from coxveil.analyst.views.coefficient_tables import HAZARD_RATIO, ODDS_RATIO, RATE_RATIO, Measure
from coxveil.analyst.views.forest import interval_text
from coxveil.analyst.views.listing import Cell, Field, Listing, p_value

_LOG_SCALE = ("estimate", "se", "naive_se", "z", "t")


def typeset(listing: Listing, result: Mapping[str, Any]) -> Listing:
    """`result` is the JSON values that the table came from, whose captions name the terms."""
    fields = [replace(field, show=_p_value) if field.show is p_value else field for field in listing.fields]
    listing, keys = replace(listing, fields=fields, note=_note(listing.note)), {field.key for field in fields}
    measure = next((each for each in (HAZARD_RATIO, ODDS_RATIO, RATE_RATIO) if keys >= set(each.keys)), None)
    if fields[0].key == "term" and not listing.is_check:
        labels = dict(_labels(result, against=measure is not None or "estimate" in keys))
        listing = replace(listing, rows=[[labels.get(str(row[0]), row[0]), *row[1:]] for row in listing.rows])
    return listing if measure is None else _with_one_ratio_column(listing, measure)


def _with_one_ratio_column(listing: Listing, measure: Measure) -> Listing:
    places = {field.key: place for place, field in enumerate(listing.fields)}
    ratio, low, high = (places[key] for key in measure.keys)
    level = listing.headings[low].rpartition(" ")[2]
    kept = [place for key, place in places.items() if key not in (*_LOG_SCALE, *measure.keys[1:])]
    merged = Field(measure.keys[0], f"{measure.name} ({level} CI)")
    return replace(
        listing,
        fields=[merged if place == ratio else listing.fields[place] for place in kept],
        rows=[
            [_interval(row[ratio], row[low], row[high]) if place == ratio else row[place] for place in kept]
            for row in listing.rows
        ],
    )


def _note(note: str) -> str:
    """Without what the columns' headings and the cohort's figure say."""
    kept = " ".join(one for one in sentences(note) if not one.startswith(("exp(coef) is", "Left out: ")))
    return re.sub(r"(?<= df, p )(<2e-16|= [\d.]+e-\d+|= 0\.000\d+)", "< 0.001", kept)


def sentences(text: str) -> list[str]:
    return text.replace(". ", ".\0").split("\0")


def _interval(*cells: Cell) -> str:
    return interval_text(*(None if cell is None else float(cell) for cell in cells))


def _p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}" if value < 0.1 else f"{value:.2f}"


def _labels(result: Mapping[str, Any], *, against: bool) -> Iterator[tuple[str, str]]:
    """Such as `size: >50 (vs <=20)` for R's `size>50`, from this model and any inside it."""
    for inner in (value for value in result.values() if isinstance(value, dict)):
        yield from _labels(inner, against=against)
    if isinstance(captions := result.get("captions"), dict) and "coefficients" in result:
        # Intercepts come first, and may have no caption.
        for row, caption in zip(reversed(result["coefficients"]), reversed(captions["terms"]), strict=False):
            label, reference = caption["label"], caption.get("reference")
            if against and reference:
                label += f" (vs {reference.removeprefix(label.partition(': ')[0] + ': ')})"
            yield row["term"], label
