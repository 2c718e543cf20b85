"""The options with which commands pick and divide patients."""

import click


def number_list(_context: click.Context, _option: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",") if text.strip()]
    except ValueError as error:
        raise click.BadParameter(f"give numbers separated by commas, as in 1,5,10, not {text!r}.") from error


def _cuts(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[float] | None]:
    cuts = {}
    for text in texts:
        column, _, points = text.rpartition("=")
        if not column.strip() or column.strip() in cuts:
            raise click.BadParameter(f"give each column once, with its points, as in age=50,65, not {text!r}.")
        cuts[column.strip()] = number_list(context, option, points)
    return cuts


by_option = click.option("--by", metavar="COLUMN", multiple=True, help="Group by this column. Repeats.")
cut_option = click.option(
    "--cut",
    "cuts",
    metavar="COLUMN=X,...",
    multiple=True,
    callback=_cuts,
    help="Where to divide a number into groups, as in age=50,65. Repeats.  [default: round steps over its range]",
)
where_option = click.option("--where", metavar="FILTER", help="Keep only these rows, as in 'age >= 50'.")
level_option = click.option("--level", type=float, default=0.95, show_default=True, help="The confidence level.")
