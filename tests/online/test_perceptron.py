import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from widemargin import LinearSVC, Perceptron, Winnow, separability

XOR = np.array([[0, 0], [1, 1], [0, 1], [1, 0]]), np.array([0, 0, 1, 1])


@pytest.fixture
def homework(data_file):
    def read(name):
        table = np.loadtxt(data_file(f"homework/{name}.dat"))
        return table[:, :-1], table[:, -1]

    return read


def make_separable(seed, n_samples, n_features):
    """Return rows of two classes that a hyperplane separates with a margin."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_samples, n_features))
    scores = X @ rng.standard_normal(n_features)
    scores -= np.median(scores)
    is_outside_margin = abs(scores) > 0.1 * scores.std()
    return X[is_outside_margin], scores[is_outside_margin] > 0


def test_the_textbook_example():
    X = [[1, 2], [-1, 2], [0, -1]]
    y = [1, -1, -1]
    pla = Perceptron(shuffle=False, fit_intercept=False, record=True).fit(X, y, coef_init=[1, -0.8])
    assert_allclose([update["coef"] for update in pla.updates_], [[2, 1.2], [3, -0.8], [3, 0.2]])
    assert [update["row"] for update in pla.updates_] == [0, 1, 2]
    assert_allclose(pla.decision_function(X), [3.4, -2.6, -0.2])
    assert pla.certificate_.mistake_bound is None


def test_initial_weights_that_separate_the_rows_are_kept():
    pla = Perceptron().fit(XOR[0], [0, 1, 1, 1], coef_init=[0.5, 0.5], intercept_init=-0.25)
    assert (pla.n_updates_, pla.predict(XOR[0]).tolist()) == (0, [0, 1, 1, 1])


def test_an_output_code_separates_four_classes_with_two_outputs():
    X = [[1, 1], [1, 2], [2, -1], [2, 0], [-1, 2], [-2, 1], [-1, -1], [-2, -2]]
    y = np.repeat(range(4), 2)
    pla = Perceptron(multi_class="code").fit(X, y)
    assert (pla.coef_.shape, pla.score(X, y), pla.decision_function(X).shape) == ((2, 2), 1, (8, 4))


def test_the_published_run_and_its_bound(homework):
    X, y = homework("hw1_15_train")
    pla = Perceptron(shuffle=False).fit(X, y)
    proof = separability(X, y)
    assert pla.n_updates_ == 45
    assert_allclose(
        [*pla.intercept_, *pla.coef_[0]], [-3, 3.0841436, -1.583081, 2.391305, 4.5287635]
    )
    assert (proof.radius, proof.margin) == pytest.approx((2.05053, 0.066458), rel=1e-5)
    assert proof.mistake_bound == pytest.approx(952.0, abs=0.05)


@pytest.mark.parametrize("rate", [1, 0.5])
def test_the_published_mean_over_random_cycles(homework, rate):
    X, y = homework("hw1_15_train")
    runs = [Perceptron(eta0=rate, random_state=seed).fit(X, y).n_updates_ for seed in range(400)]
    assert np.mean(runs) == pytest.approx(39.9, abs=2)


@pytest.mark.parametrize(
    ("keep", "updates", "error", "within"),
    [("pocket", 50, 0.132, 0.008), ("pocket", 100, 0.116, 0.005), ("last", 50, 0.354, 0.04)],
)
def test_the_published_pocket_errors(homework, keep, updates, error, within):
    training, test = homework("hw1_18_train"), homework("hw1_18_test")
    pla = Perceptron(keep=keep, shuffle="mistakes", max_updates=updates)
    runs = [
        1 - pla.set_params(random_state=seed).fit(*training).score(*test) for seed in range(200)
    ]
    assert np.mean(runs) == pytest.approx(error, abs=within)
    assert (pla.n_updates_, pla.certificate_.stop_reason) == (updates, "max_updates")


@given(
    st.integers(0, 10**6),
    st.integers(6, 80),
    st.integers(1, 6),
    st.sampled_from([0, 0.5, 3]),
    st.sampled_from([True, False, "mistakes"]),
)
def test_updates_never_exceed_novikoffs_bound(seed, n_samples, n_features, margin, shuffle):
    X, y = make_separable(seed, n_samples, n_features)
    pla = Perceptron(margin=margin, eta0=0.5, shuffle=shuffle, tol=None, max_iter=None).fit(X, y)
    proof = separability(X, y)
    best = (proof.radius**2 + 2 * margin / 0.5) / proof.margin**2
    assert pla.n_updates_ <= best * (1 + 1e-6) <= pla.certificate_.mistake_bound * (1 + 1e-5)
    assert (np.where(y, 1, -1) * pla.decision_function(X)).min() > margin


@pytest.mark.parametrize("estimator_class", [Perceptron, Winnow])
def test_the_pocket_and_the_average_follow_their_definitions(noisy, estimator_class):
    X, y = noisy()
    params = {"shuffle": False, "tol": None, "max_iter": 3}
    updates = estimator_class(keep="last", record=True, **params).fit(X, y).updates_
    errors = [((X @ u["coef"] + u["intercept"] > 0) != y).sum() for u in updates]
    pocket = estimator_class(keep="pocket", **params).fit(X, y)
    assert_allclose(pocket.coef_[0], updates[np.argmin(errors)]["coef"])
    assert pocket.certificate_.training_errors == min(errors)

    stepwise = estimator_class(keep="last", shuffle=False)
    steps = [stepwise.partial_fit(X[[i]], y[[i]], [0, 1]).coef_ for i in list(range(len(y))) * 3]
    assert_allclose(
        estimator_class(keep="average", **params).fit(X, y).coef_, np.mean(steps, axis=0)
    )


@pytest.mark.parametrize("estimator_class", [Perceptron, Winnow])
@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({}, "no_improvement"),
        ({"early_stopping": True}, "validation"),
        (
            {"learning_rate": "falling", "t0": 10, "tol": 0.01, "n_iter_no_change": 999},
            "rate_vanished",
        ),
        ({"max_iter": 7, "tol": None}, "max_passes"),
        ({"max_updates": 7}, "max_updates"),
    ],
)
def test_each_stopping_rule_ends_a_fit_that_cannot_converge(noisy, estimator_class, params, reason):
    certificate = estimator_class(**params).fit(*noisy(400)).certificate_
    assert (certificate.converged, certificate.stop_reason) == (False, reason)


@pytest.mark.parametrize("estimator_class", [Perceptron, Winnow])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("seed", range(10))
def test_defaults_give_good_weights_on_noisy_rows_sorted_by_class(
    noisy, estimator_class, n_classes, seed
):
    X, y = noisy(6000, 30, n_classes, seed)
    order = np.argsort(y[:3000], stable=True)
    online = estimator_class(random_state=seed).fit(X[order], y[order])
    svm = LinearSVC().fit(X[order], y[order])
    assert online.score(X[3000:], y[3000:]) > svm.score(X[3000:], y[3000:]) - 0.03


def test_the_wait_ends_early_once_the_updates_prove_the_margin_small():
    pla = Perceptron().fit(*XOR)  # each epoch's four updates nearly cancel
    patient = Perceptron(n_iter_no_change=200).fit(*XOR)
    assert pla.certificate_.stop_reason == "no_improvement"
    assert pla.n_iter_ < 200 < patient.n_iter_


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("n_features", [2, 10])
def test_the_defaults_separate_rows_that_have_a_margin(seed, n_features):
    X, y = make_separable(seed, 300, n_features)
    assert Perceptron().fit(X, y).certificate_.converged


@pytest.mark.parametrize("seed", range(5))
def test_many_classes_of_wide_rows_are_separated_near_the_average(seed):
    rng = np.random.default_rng(seed)
    X = (rng.random((200, 2000)) < 0.01) / 4.5
    y = rng.integers(4, size=200)
    pla = Perceptron().fit(X, y)
    assert (pla.certificate_.training_errors, pla.score(X, y)) == (0, 1)
    assert pla.n_updates_ <= pla.certificate_.mistake_bound
    for output, weights in enumerate(pla.online_model_.weight_vectors):
        averaged = Perceptron(keep="average", tol=None, max_iter=weights.n_steps // len(y))
        assert_allclose(pla.intercept_[output], averaged.fit(X, y == output).intercept_)


def test_wide_rows_with_a_contradiction_are_fitted_alike_in_batches_and_never_converge():
    rng = np.random.default_rng(0)
    X = (rng.random((400, 2000)) < 0.01) / 4.5
    y = rng.integers(4, size=400)
    X[0], y[:2] = X[1], [0, 1]
    batched, single = (Perceptron(max_updates=limit).fit(X, y) for limit in (None, 10**9))
    assert (batched.coef_ == single.coef_).all()
    assert not batched.certificate_.converged
    assert batched.score(X[2:], y[2:]) > 0.99


@pytest.mark.parametrize("n_samples", [40, 400, 3000], ids=["few", "some", "many mistakes"])
@pytest.mark.parametrize(
    "params",
    [{}, {"keep": "last"}, {"keep": "average"}, {"early_stopping": True}, {"tol": None}],
    ids=str,
)
def test_epochs_in_batches_equal_epochs_one_by_one(noisy, n_samples, params):
    X, y = noisy(n_samples)
    batched, single = (  # a limit on the updates rules out batches
        Perceptron(max_updates=max_updates, max_iter=700, **params).fit(X, y)
        for max_updates in (None, 10**9)
    )
    assert (batched.coef_ == single.coef_).all()
    assert batched.certificate_ == single.certificate_
    for ours, theirs in zip(batched.history_, single.history_, strict=True):
        assert ours | {"seconds": 0} == pytest.approx(theirs | {"seconds": 0})


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("model", [Perceptron(), Perceptron(early_stopping=True), Winnow()])
def test_a_large_constant_column_costs_little_accuracy(model, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 10))
    y = (X[:, :n_classes] + 0.4 * rng.normal(size=(600, n_classes))).argmax(axis=1)
    with_year = np.column_stack([X, np.full(600, 2024)])
    assert model.fit(with_year, y).score(with_year, y) > model.fit(X, y).score(X, y) - 0.08
