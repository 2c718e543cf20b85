"""`coxveil demo`: the encrypted fit beside a cleartext one."""

import shutil
from pathlib import Path

import click

from coxveil import example
from coxveil.analyst.arguments import require_new_folder
from coxveil.analyst.commands.options import Sites
from coxveil.analyst.commands.output import say
from coxveil.analyst.views.cox import CoxFit
from coxveil.analyst.views.listing import Field, Listing, paragraph


@click.command()
@click.option(
    "--copy-to",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Fit nothing, and copy the example's study file, plan and site files to this new folder.",
)
def demo(copy_to: Path | None) -> None:
    """Fit the lymphoma example under threshold encryption, and compare with lifelines on the pooled rows."""
    if copy_to is not None:
        _copy_example(copy_to)
        return
    say("Starting three sites, three key holders and an aggregator in this process")
    with Sites(study=str(example.STUDY), local=example.SITES).open() as federation:
        fit = federation.fit(example.FORMULA)
    say("Fitting the same model to the rows in the clear")
    credit = " ".join(
        example.FOLDER.joinpath("CREDIT.md").read_text("utf-8").split("\n", 1)[1].replace("*", "").split()
    )
    blocks = [
        fit.text(),
        _beside_lifelines(fit).text(),
        paragraph(credit),
        "Next, take a copy of these files and run a whole paper privately:\n"
        "  coxveil demo --copy-to lymphoma\n"
        "  coxveil plan run lymphoma/plan.yaml \\\n"
        "      --study lymphoma/study.yaml --local lymphoma/sites --epsilon 4 --report paper.html",
    ]
    click.echo("\n\n".join(blocks))


def _copy_example(folder: Path) -> None:
    require_new_folder(folder)
    (folder / "sites").mkdir(parents=True)
    for source in (example.STUDY, example.PLAN, example.FOLDER / "CREDIT.md", *sorted(example.SITES.glob("*.csv"))):
        copy = shutil.copyfile(source, folder / source.relative_to(example.FOLDER))
        click.echo(copy)


def _beside_lifelines(fit: CoxFit) -> Listing:
    import pandas as pd
    from lifelines import CoxPHFitter

    rows = pd.concat(
        [pd.read_csv(path).assign(site=path.stem) for path in example.SITES.glob("*.csv")], ignore_index=True
    )
    encrypted = fit.summary
    # By default lifelines stops a few digits short of the maximum.
    clear = CoxPHFitter().fit(
        rows[["time", "status", "site", *encrypted.index]],
        "time",
        "status",
        strata="site",
        fit_options={"precision": 1e-12, "r_precision": 1e-15},
    )
    columns = {
        "encrypted coef": encrypted["estimate"],
        "lifelines coef": clear.params_,
        "encrypted se": encrypted["se"],
        "lifelines se": clear.standard_errors_,
    }
    gap = (encrypted["estimate"] - clear.params_).abs().max()
    return Listing(
        "Under encryption, and in the clear",
        [Field("Term"), *(Field(heading, show="{:.8f}".format) for heading in columns)],
        [(term, *(float(column[term]) for column in columns.values())) for term in encrypted.index],
        f"The coefficients differ by at most {gap:.1e}.",
    )
