"""The additive model's solver, gap and evidence, against dense matrices and SciPy."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import multivariate_normal

from widemargin.additive.axes import Column
from widemargin.additive.candidates import _score
from widemargin.additive.newton import solve_certified
from widemargin.additive.problem import Problem
from widemargin.additive.terms import Cells, intercept, local_term, smooth_curve
from widemargin.core.driver import Limits
from widemargin.numerics.losses import LOG_LOSS, SQUARED_ERROR

N = 400


def make_problem(loss, directions):
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, N))
    kind = random.integers(0, 3, N)
    columns = [
        Column.of_numbers(x, np.where(random.random(N) < 0.1, 0, -1), 1),
        Column.of_numbers(z, np.full(N, -1), 0),
        Column.of_levels(kind, 3),
    ]
    terms = [intercept(N), *(smooth_curve(at, c.knots(6)) for at, c in enumerate(columns))]
    for pair in (0, 1), (1, 2):
        terms.append(local_term(Cells.of(pair, tuple(columns[at].bands(3) for at in pair)), 0.3))
    y = np.sin(2 * x) - z + x * z + kind / 2 + random.normal(size=N)
    costs = random.integers(0, 3, N).astype(float)
    terms = tuple(term.monotone(directions) for term in terms)
    return Problem(terms, loss, np.sign(y) if loss == LOG_LOSS else y, costs)


def dense(cells):
    X = np.zeros((N, cells.size + 1))
    fractions = 0 if cells.fractions is None else cells.fractions.astype(float)
    X[np.arange(N), cells.codes] = 1 - fractions
    X[np.arange(N), cells.codes + 1] = fractions
    return X[:, :-1]


def optimum(problem):
    X = np.hstack([dense(t.cells) @ t.values(np.eye(t.cells.size)) for t in problem.terms])
    penalty = block_diag(*(term.precision / term.variance for term in problem.terms))
    y = problem.y

    def objective(w):
        scores = X @ w
        if problem.loss == LOG_LOSS:
            losses, slopes = np.logaddexp(0, -y * scores), -y * expit(-y * scores)
        else:
            losses, slopes = (scores - y) ** 2, 2 * (scores - y)
        gradient = X.T @ (problem.costs * slopes) + penalty @ w
        return problem.costs @ losses + w @ penalty @ w / 2, gradient

    bounds = [(0 if is_bounded else None, None) for is_bounded in problem.is_bounded]
    options = {"ftol": 1e-15, "gtol": 1e-8, "maxcor": 50}
    start = np.zeros(X.shape[1])
    return minimize(objective, start, jac=True, bounds=bounds, options=options).fun


@pytest.mark.parametrize("loss", [LOG_LOSS, SQUARED_ERROR])
@pytest.mark.parametrize("directions", [(0, 0, 0), (1, 0, 0), (1, -1, 0), (-1, 1, 0)])
def test_the_certificate_encloses_the_optimum(loss, directions):
    problem = make_problem(loss, directions)
    best = optimum(problem)
    start = np.zeros(problem.n_coef)
    point, certificate, _ = solve_certified(problem, start, 1e-8, Limits())
    assert certificate.converged
    assert certificate.objective == pytest.approx(best, rel=1e-7)
    assert (point.coef[problem.is_bounded] >= 0).all()

    random = np.random.default_rng(1)
    for scale in 1e-4, 1e-2, 1:
        near = problem.at(point.coef * np.exp(scale * random.normal(size=problem.n_coef)))
        assert near.objective - problem.duality_gap(near) <= best + 1e-9


def test_a_limit_is_reported():
    problem = make_problem(LOG_LOSS, (1, 0, 0))
    _, certificate, history = solve_certified(problem, np.zeros(problem.n_coef), 1e-12, Limits(1))
    assert (certificate.stop_reason, len(history)) == ("max_iter", 1)
    assert certificate.lower_bound <= optimum(problem) <= certificate.objective


def test_evidence_for_one_column_is_the_gain_in_marginal_likelihood():
    problem = make_problem(SQUARED_ERROR, (0, 0, 0))
    cells = problem.terms[3].cells
    candidate = _score(cells, problem.y, np.ones(N))
    X = dense(cells)
    prior = candidate.variance * np.linalg.inv(local_term(cells, 1).precision)
    with_term = multivariate_normal(cov=np.eye(N) + X @ prior @ X.T).logpdf(problem.y)
    without = multivariate_normal(cov=np.eye(N)).logpdf(problem.y)
    assert candidate.evidence == pytest.approx(with_term - without)


def test_the_hessian_is_that_of_the_dense_matrix():
    problem = make_problem(LOG_LOSS, (1, 0, 0))
    X = np.hstack([dense(t.cells) @ t.values(np.eye(t.cells.size)) for t in problem.terms])
    expected = X.T @ (problem.costs[:, None] * X)
    assert np.triu(problem.gram(problem.costs)) == pytest.approx(np.triu(expected), abs=1e-9)


def numbers(values):
    return Column.of_numbers(np.asarray(values, float), np.full(len(values), -1), 0)


def test_knots_and_cuts_are_round_figures():
    column = numbers(np.random.default_rng(0).lognormal(8, 1, 5000))
    for figures in column.knots(16).points[1:-1], column.bands(8).points[1:]:
        assert [float(f"{figure:.2g}") for figure in figures] == figures.tolist()
    assert np.bincount(column.bands(8).codes).min() > 5000 / 16


@pytest.mark.parametrize(
    "values",
    [
        [3, 3, 3],
        [-2, -1, 0, 0.9999999, 1, 96, 98],
        1 + np.finfo(float).eps * np.arange(300),
        np.geomspace(1e-300, 1e30, 300) * np.resize([1, -1], 300),
    ],
)
def test_rounding_keeps_bands_occupied_and_knots_apart(values):
    column = numbers(values)
    for n in 5, 32:
        bands = column.bands(n)
        assert (bands.codes == bands.points.searchsorted(values, "right") - 1).all()
        assert np.bincount(bands.codes, minlength=bands.size).all()
        knots = column.knots(n)
        assert (np.diff(knots.points) > 0).all()
        assert (np.diff(knots.positions) > 0).all()


def test_a_count_that_is_mostly_zero_has_a_knot_at_one():
    counts = np.repeat(np.arange(40.0), np.r_[100_000, 4000 // np.arange(1, 40) ** 2])
    knots = Column.of_numbers(counts, np.full(len(counts), -1), 0).knots(16).points
    assert knots[:3].tolist() == [0, 1, 2]
