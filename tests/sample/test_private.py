import numpy as np
import pytest
from msgspec import structs

from coxveil_core.analyses.cox.private.following import follow
from coxveil_core.analyses.sample import private
from coxveil_core.analyses.sample.analysis import PRIVATE_SAMPLE
from coxveil_core.analyses.sample.differences import DIFFERENCES, Moves
from coxveil_core.analyses.sample.options import PrivateSampleOptions
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.kernel.zcdp import rho_of
from coxveil_core.study.dictionary import Identifier, Number, Time
from coxveil_core.study.table import Table
from tests.support.posteriors import COLUMNS, FORMULA, exponential_cohort, exponential_posterior, moment_errors

VISITS = {**COLUMNS, "entry": Time(max=10), "id": Identifier()}
VISIT_FORMULA = "Surv(entry, time, status) ~ age + marker + strata(arm)"


def sample(tables, epsilon, columns=COLUMNS, honest_sites=2, seed=0, **options):
    options = PrivateSampleOptions(**{"formula": FORMULA, **options})
    rehearsal = Rehearsal(PRIVATE_SAMPLE, options, columns, tables)
    return rehearsal.run(rho=rho_of(epsilon, 1e-5), honest_sites=honest_sites, seed=seed)


def in_two_rows(table):
    """Each patient's follow-up, split halfway."""
    columns = {name: np.repeat(values, 2) for name, values in table.columns.items()}
    columns["entry"] = columns["time"] * np.tile([0, 0.5], table.rows)
    columns["time"] = columns["time"] * np.tile([0.5, 1], table.rows)
    columns["status"] = columns["status"] * np.tile([0, 1], table.rows)
    return Table(columns, 2 * table.rows, np.repeat(np.arange(table.rows), 2))


@pytest.fixture(scope="module", params=["piecewise", "constant"])
def step(request):
    """A step of a real run on start–stop rows in strata, with its budget topped up so that it can be repeated."""
    tables = {site: in_two_rows(table) for site, table in exponential_cohort(150, 3, seed=1).items()}
    options, calls, call = {"formula": VISIT_FORMULA, "baseline": request.param}, [], private.Ratios.__call__
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(private.Ratios, "__call__", lambda *step: calls.append(step) or call(*step))
        sample(tables, 30, VISITS, chains=6, steps=10, **options)
    ratios, current, proposed = calls[-1]
    ratios.sums.rho = 1e30
    scope, options = Scope(VISITS, tuple(tables)), PrivateSampleOptions(**options)

    def prepare(table, site):
        return PRIVATE_SAMPLE.prepare(table, scope, options, site)

    return ratios, current, proposed, list(tables.values()), prepare


def repeated(ratios, current, proposed):
    ratios.sums.rounds = 0
    return ratios(current, proposed)


@pytest.mark.slow
def test_a_ratio_is_the_models_own_with_noise_of_the_stated_variance(step):
    ratios, current, proposed, tables, prepare = step
    start, frame = ratios.start, ratios.start.anchor.frame

    def log_posterior(points):
        change, total = start.change(points), start.log_prior(points, ratios.prior)
        for site, table in enumerate(tables):
            rows = prepare(table, site)
            seen = follow(rows, frame, start.anchor.hazard)
            eta = (change.beta @ seen.centred.T)[:, :, None] + change.log_rates[:, frame.group_of(rows)]
            total = total + eta[:, np.arange(len(rows)), seen.interval] @ seen.observed
            total = total - (np.exp(eta) * seen.expected).sum(axis=(1, 2))
        return total

    expected = log_posterior(proposed) - log_posterior(current)
    variance = repeated(ratios, current, proposed)[1]
    np.testing.assert_allclose(repeated(ratios, proposed, current)[1], variance)
    errors = np.array([repeated(ratios, current, proposed)[0] - expected for _ in range(150)]) / np.sqrt(variance)
    assert errors.var() == pytest.approx(1, abs=0.14)  # counting only the honest sites' noise would give 1.5
    faint = private.Ratios(ratios.sums, start, ratios.prior, ratios.gain / 10, rho=1e12)
    np.testing.assert_allclose(repeated(faint, current, proposed)[0], expected, atol=2e-3)


@pytest.mark.parametrize("stretch", [1, 1e3])
def test_a_patients_vector_depends_on_no_other_patient(step, stretch):
    ratios, current, proposed, tables, prepare = step
    start, table = ratios.start, tables[1].take(slice(40))
    table.columns["marker"][2:4] = 1e300
    moves = Moves(start.anchor, start.change(stretch * current), start.change(proposed), ratios.gain)
    with np.errstate(all="ignore"):
        together = DIFFERENCES.compute(prepare(table, 1), moves)
        alone = [DIFFERENCES.compute(prepare(patient, 1), moves) for patient in table.blocks(1)]
    np.testing.assert_array_equal(together, np.vstack(alone))


@pytest.mark.parametrize(("chains", "proposals"), [(0, 0), (2, 3), (4097, 4097)])
def test_moves_that_do_not_fit_are_malformed(step, chains, proposals):
    start = step[0].start
    changes = (start.change(np.zeros((count, len(start.error)))) for count in (chains, proposals))
    with pytest.raises(ValueError, match=r"chains|do not match"):
        Moves(start.anchor, *changes, 1.0)


def test_the_flag_marks_patients_who_were_cut_down(step):
    ratios, current, proposed, tables, prepare = step
    start, frame = ratios.start, ratios.start.anchor.frame
    shares = []
    for reach in (1e-3, 1e4):
        bounds = structs.replace(frame.bounds, reach=reach, leverage=1e9)
        anchor = structs.replace(start.anchor, frame=structs.replace(frame, bounds=bounds))
        moves = Moves(anchor, start.change(current), start.change(proposed), ratios.gain)
        shares.append((DIFFERENCES.compute(prepare(tables[0], 0), moves)[:, 0] > 0).mean())
    assert shares == [1, 0]


@pytest.mark.slow
def test_with_a_large_budget_it_finds_the_noise_free_posterior():
    tables = exponential_cohort(600, 3, seed=2)
    result, _ = sample(tables, 1e4, baseline="constant", steps=150)
    assert max(moment_errors(result.coefficients, *exponential_posterior(tables))) < 0.1
    assert result.warnings == []
    assert result.clipped_share < 0.01


def test_a_strong_prior_is_obeyed():
    result, _ = sample(exponential_cohort(300, 3, seed=2), 1e3, priors={"marker": (0.2, 0.001)}, chains=20, steps=40)
    row = result.coefficients[1]
    assert (row.estimate, row.se) == pytest.approx((0.2, 0.001), abs=5e-4)


@pytest.mark.slow
def test_a_small_budget_is_spent_whole_and_its_error_is_owned_up_to():
    ratios = []
    for seed in range(6):
        tables = exponential_cohort(1000, 3, seed)
        result, sums = sample(tables, 4, baseline="constant", seed=seed, chains=16, steps=20)
        assert sums.spent == pytest.approx(sums.rho, rel=1e-6)
        assert "Fewer than 100 effective samples" in result.warnings[0]
        means = exponential_posterior(tables)[0]
        ratios += [(row.estimate - mean) / row.mcse for row, mean in zip(result.coefficients, means, strict=True)]
    assert 0.4 < np.sqrt(np.mean(np.square(ratios))) < 1.7


@pytest.mark.parametrize("baseline", ["piecewise", "constant"])
@pytest.mark.parametrize("epsilon", [0.01, 100])
def test_a_cohort_with_no_rows_still_gets_an_answer(baseline, epsilon):
    tables = {site: table.take(slice(0)) for site, table in exponential_cohort(10, 3, seed=0).items()}
    result, _ = sample(tables, epsilon, baseline=baseline, chains=5, steps=10)
    assert np.isfinite(result.draws_array()).all()
    assert result.warnings


@pytest.mark.parametrize(
    ("columns", "sites", "options", "cause"),
    [({**COLUMNS, "age": Number()}, 3, {}, "range"), (COLUMNS, 30, {"chains": 4000}, "room for")],
)
def test_the_plan_refuses_what_no_site_could_do(columns, sites, options, cause):
    scope = Scope(columns, tuple(f"site-{number}" for number in range(sites)))
    with pytest.raises(InputError, match=cause):
        PRIVATE_SAMPLE.needs(scope, PrivateSampleOptions(formula=FORMULA, **options))
