"""A synthetic cohort resembles the real one, within its budget, and its files are a site's files."""

import json

import msgspec
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import coxveil
from coxveil import example
from coxveil.analyst.analyses.synthesize import COMMAND
from coxveil.analyst.command import Spending
from coxveil.analyst.rehearsing import Repeats
from coxveil.cli import main
from coxveil_core.analyses.synthesize.analysis import SYNTHESIZE
from coxveil_core.analyses.synthesize.options import SynthesisOptions
from coxveil_core.analyses.synthesize.result import draw_sites
from coxveil_core.analyses.synthesize.statistic import CELLS, Marginals, prepare
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from coxveil_core.study.loading import load_study
from coxveil_core.study.study import Study
from coxveil_core.study.table import Table
from coxveil_site.sources import read_table, site_files

RHO = 0.03056  # ε = 1
COLUMNS = {
    "time": Time(20, 0.1),
    "status": Event(censored=0, event=1),
    "age": Number((20, 100)),
    "marker": Number((0, 40)),
    "treated": Number((0, 1)),
    "stage": Category(("I", "II", "III")),
    "other": Number((-3, 3)),
}
PLACE = ["--study", str(example.STUDY), "--local", str(example.SITES)]


def cohort(n):
    rng = np.random.default_rng(0)
    age, marker = rng.normal(60, 10, n).round(), rng.exponential(3, n)
    event, censoring = rng.exponential(10 * np.exp(-0.2 * (marker - 3))), rng.uniform(0, 20, n)
    return pd.DataFrame(
        {
            "time": np.ceil(10 * np.minimum(event, censoring)) / 10,
            "status": 1.0 * (event < censoring),
            "age": age,
            "marker": marker,
            "treated": 1.0 * (age + rng.normal(0, 8, n) > 70),
            "stage": rng.choice(3, n, p=[0.6, 0.3, 0.1]) * 1.0,
            "other": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
        }
    )


def sites_of(rows):
    everyone = Table({name: values.to_numpy() for name, values in rows.items()}, len(rows))
    return {"a": everyone.take(slice(len(rows) // 4)), "b": everyone.take(slice(len(rows) // 4, None))}


def learn(tables, dictionary=COLUMNS, rho=RHO, **options):
    result, sums = Rehearsal(SYNTHESIZE, SynthesisOptions(**options), dictionary, tables).run(rho=rho, seed=1)
    assert sums.spent <= rho
    return result, pd.concat([pd.DataFrame(table.columns) for table in draw_sites(result)])


@pytest.fixture(scope="module")
def learned():
    real = cohort(5000)
    return real, *learn(sites_of(real))


def test_it_keeps_sizes_shapes_and_missing_values(learned):
    real, result, rows = learned
    assert result.site_sizes == pytest.approx([1250, 3750], abs=80)
    assert ((rows.mean() - real.mean()).abs() / real.std()).max() < 0.1
    assert (rows.std() / real.std()).between(0.85, 1.2).all()
    assert rows["marker"].skew() > 1.2
    assert set(rows["treated"]) == {0, 1} and result.whole == ["age", "treated"]
    assert rows.isna().mean()[real.columns].tolist() == pytest.approx([0] * 6 + [0.2], abs=0.03)


def test_it_keeps_effects_and_finds_the_one_association_among_covariates(learned):
    real, result, rows = learned
    assert ["age", "treated"] in result.measured
    for pair in (("age", "treated"), ("marker", "status"), ("marker", "time"), ("time", "status")):
        assert 0.6 < rows.corr().loc[pair] / real.corr().loc[pair] < 1.3, pair
    assert abs(rows.corr().loc["stage", "other"]) < 0.1


def test_a_filter_and_columns_choose_what_is_imitated():
    real = cohort(3000)
    result, rows = learn(sites_of(real), where="age > 60 and stage != 'III'", columns=("age", "time"))
    real = real[real["stage"] < 2]
    assert set(rows) == {"age", "time"}
    assert result.n == pytest.approx((real["age"] > 60).sum(), abs=60)
    assert (rows["age"] > 58).mean() > 0.95


def test_a_patient_with_many_rows_counts_once():
    table = sites_of(cohort(4000))["b"]
    visits = Table(table.columns, table.rows, np.arange(table.rows) // 3)
    result, _ = learn({"a": visits}, COLUMNS | {"id": Identifier()})
    assert result.n == pytest.approx(1000, abs=60) and "one row" in result.warnings[-1]


@pytest.mark.parametrize("rho", [1e-9, 1e4])
@pytest.mark.parametrize("names", [("age",), ("status", "stage"), ("time", "other"), tuple(COLUMNS)])
def test_no_patients_still_give_rows_and_any_columns_will_do(names, rho):
    columns = {name: COLUMNS[name] for name in names}
    result, rows = learn(sites_of(cohort(0)[list(names)]), columns, rho)
    assert min(result.site_sizes) >= 1 and set(rows) == set(names)
    assert "mostly noise" in result.warnings[1]


@pytest.mark.parametrize(
    ("extra", "names", "cause"),
    [
        ({"start": Time(20)}, (), "one row and one time"),
        ({"dose": Number()}, (), "'dose' has no range"),
        ({"id": Identifier()}, ("id",), "identifies patients"),
        ({}, ("age", "age"), "named twice"),
        ({"code": Category(tuple(range(201)))}, (), "more than 200 levels"),
        ({f"x{at}": Number((0, 1)) for at in range(14)}, (), "from 1 to 20 columns"),
    ],
)
def test_what_cannot_be_imitated_is_refused_from_the_study_alone(extra, names, cause):
    with pytest.raises(InputError, match=cause):
        SYNTHESIZE.needs(Scope(COLUMNS | extra, ("a",)), SynthesisOptions(columns=names))


@pytest.mark.parametrize("groups", [(0, 1), (0, -1, 1, 1)])
def test_groups_that_would_fail_on_some_patients_fail_on_none_too(groups):
    nobody = prepare(sites_of(cohort(0))["a"], Scope(COLUMNS, ("a",)), SynthesisOptions(columns=("stage",)), 0)
    with pytest.raises(ValueError, match="every cell needs a group"):
        CELLS.compute(nobody, Marginals((), (groups,), ((0,),)))


@pytest.mark.parametrize(("levels", "suffix"), [(("é, a", "NA", "3"), ".csv"), (("=1+1", "+", "-"), ".parquet")])
def test_a_site_reads_the_files_as_the_rows_that_were_drawn(levels, suffix, tmp_path):
    columns = COLUMNS | {
        "status": Event(censored="alive", causes={"relapse": "R", "death": "D"}),
        "stage": Category(levels),
        "treated": Number(levels=(0, 1, 2.5)),
    }
    study = Study(name="odd", columns=columns)
    result = Repeats(COMMAND, {}, [Spending(4)], 1, study, 2, 1).on([sites_of(cohort(1000))]).fits[0].result
    result.save_rows(tmp_path)
    assert load_study(tmp_path / "study.yaml").columns == columns
    for path, drawn in zip(site_files(tmp_path).values(), draw_sites(result.values), strict=True):
        assert path.suffix == suffix
        for name, values in read_table(path, columns).columns.items():
            np.testing.assert_array_equal(values, drawn.columns[name])


def test_the_command_writes_a_folder_to_rehearse_on_and_never_over_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = CliRunner().invoke(main, ["synthesize", "--epsilon", "4", *PLACE])
    assert ran.exit_code == 0, ran.output
    assert "not for inference" in ran.stdout and "not for inference" in ran.stderr
    assert "not for inference" in (tmp_path / "synthetic" / "README.txt").read_text("utf-8")
    with coxveil.Federation.local("synthetic", "synthetic/study.yaml") as federation:
        assert federation.rehearse(example.FORMULA, 4, repeat=1).fits[0].exact.n > 150
    again = CliRunner().invoke(main, ["synthesize", "--epsilon", "4", *PLACE])
    assert again.exit_code == 1 and "not an empty folder" in again.stderr and "Round" not in again.stderr


def test_a_saved_result_cannot_name_a_file_outside_its_folder(tmp_path, request):
    saved = json.loads((request.config.rootpath / "tests/formats/results-1/synthesize.json").read_text("utf-8"))
    saved["sites"][0] = "../outside"
    (tmp_path / "saved.json").write_bytes(msgspec.json.encode(saved))
    with pytest.raises(InputError, match="not a saved result"):
        coxveil.load(tmp_path / "saved.json")
