import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.datasets import make_circles, make_moons
from sklearn.pipeline import make_pipeline

from widemargin import (
    InputError,
    LinearSVC,
    Perceptron,
    PolarFeatures,
    ThresholdNetwork,
    Winnow,
    separability,
)

XOR = np.array([[0, 0], [1, 1], [0, 1], [1, 0]]), np.array([0, 0, 1, 1])


@pytest.fixture
def homework(data_file):
    def read(name):
        table = np.loadtxt(data_file(f"homework/{name}.dat"))
        return table[:, :-1], table[:, -1]

    return read


def separable(seed, height, width):
    random = np.random.default_rng(seed)
    X = random.standard_normal((height, width))
    scores = X @ random.standard_normal(width) + random.normal(0, 0.3)
    scores -= np.median(scores)
    return X[abs(scores) > 0.1 * scores.std()], scores[abs(scores) > 0.1 * scores.std()] > 0


def test_the_worked_run():
    X, y = [[1, 2], [-1, 2], [0, -1]], [1, -1, -1]
    pla = Perceptron(shuffle=False, fit_intercept=False, record=True).fit(X, y, coef_init=[1, -0.8])
    assert_allclose([update["coef"] for update in pla.updates_], [[2, 1.2], [3, -0.8], [3, 0.2]])
    assert [update["row"] for update in pla.updates_] == [0, 1, 2]
    assert_allclose(pla.decision_function(X), [3.4, -2.6, -0.2])
    assert pla.certificate_.mistake_bound is None


def test_given_weights_that_are_right_stay():
    pla = Perceptron().fit(XOR[0], [0, 1, 1, 1], coef_init=[0.5, 0.5], intercept_init=-0.25)
    assert (pla.n_updates_, pla.predict(XOR[0]).tolist()) == (0, [0, 1, 1, 1])


def test_two_neurons_tell_four_classes_apart():
    X = [[1, 1], [1, 2], [2, -1], [2, 0], [-1, 2], [-2, 1], [-1, -1], [-2, -2]]
    y = np.repeat(range(4), 2)
    pla = Perceptron(multi_class="code").fit(X, y)
    assert (pla.coef_.shape, pla.score(X, y), pla.decision_function(X).shape) == ((2, 2), 1, (8, 4))


def test_the_published_run_and_its_bound(homework):
    X, y = homework("hw1_15_train")
    pla, proof = Perceptron(shuffle=False).fit(X, y), separability(X, y)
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
def test_updates_never_pass_novikoffs_bound(seed, height, width, margin, shuffle):
    X, y = separable(seed, height, width)
    pla = Perceptron(margin=margin, eta0=0.5, shuffle=shuffle, tol=None, max_iter=None).fit(X, y)
    proof = separability(X, y)
    best = (proof.radius**2 + 2 * margin / 0.5) / proof.margin**2
    assert pla.n_updates_ <= best * (1 + 1e-6) <= pla.certificate_.mistake_bound * (1 + 1e-5)
    assert (np.where(y, 1, -1) * pla.decision_function(X)).min() > margin


@given(st.integers(0, 10**6), st.integers(2, 60), st.integers(1, 20), st.booleans(), st.booleans())
def test_either_proof_verifies(seed, height, width, is_sparse, is_coarse):
    random = np.random.default_rng(seed)
    X = random.standard_normal((height, width)) * 10 ** random.uniform(-1, 2, width)
    X, y = np.sign(X).clip(0) if is_coarse else X, np.arange(height) % 2
    proof = separability(csr_array(X) if is_sparse else X, y)
    if proof.separable:
        assert math.hypot(*proof.coef, proof.intercept) == pytest.approx(1)
        assert ((2 * y - 1) * (X @ proof.coef + proof.intercept)).min() == pytest.approx(
            proof.margin
        )
        assert proof.margin > 0
    else:
        assert proof.weights.min() >= 0
        for side in (y == 0, y == 1):
            assert proof.weights[side].sum() == pytest.approx(1)
            assert_allclose(proof.weights[side] @ X[side], proof.point, atol=1e-7)


def test_separability_is_not_fooled_by_an_offset():
    assert separability([[1.7e9], [1.7e9 + 1]], [0, 1]).separable
    assert not separability(XOR[0] + 1.7e9, XOR[1]).separable


@pytest.mark.parametrize("kind", [Perceptron, Winnow])
def test_the_pocket_and_the_average_follow_their_definitions(noisy, kind):
    X, y = noisy()
    options = {"shuffle": False, "tol": None, "max_iter": 3}
    updates = kind(keep="last", record=True, **options).fit(X, y).updates_
    errors = [((X @ u["coef"] + u["intercept"] > 0) != y).sum() for u in updates]
    pocket = kind(keep="pocket", **options).fit(X, y)
    assert_allclose(pocket.coef_[0], updates[np.argmin(errors)]["coef"])
    assert pocket.certificate_.training_errors == min(errors)

    stepwise = kind(keep="last", shuffle=False)
    steps = [stepwise.partial_fit(X[[i]], y[[i]], [0, 1]).coef_ for i in list(range(len(y))) * 3]
    assert_allclose(kind(keep="average", **options).fit(X, y).coef_, np.mean(steps, axis=0))


@pytest.mark.parametrize("kind", [Perceptron, Winnow])
@pytest.mark.parametrize(
    ("options", "reason"),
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
def test_each_stopping_rule_ends_a_fit_that_cannot_converge(noisy, kind, options, reason):
    certificate = kind(**options).fit(*noisy(400)).certificate_
    assert (certificate.converged, certificate.stop_reason) == (False, reason)


@pytest.mark.parametrize("kind", [Perceptron, Winnow])
@pytest.mark.parametrize("classes", [2, 4])
def test_defaults_give_good_weights_on_noisy_rows_sorted_by_class(noisy, kind, classes):
    X, y = noisy(6000, 30, classes)
    order = np.argsort(y[:3000])
    scores = [
        model.fit(X[order], y[order]).score(X[3000:], y[3000:]) for model in (kind(), LinearSVC())
    ]
    assert scores[0] > scores[1] - 0.03


def test_winnows_worked_run():
    X = np.array(
        [[int(bit) for bit in row] for row in ["1100", "0110", "1001", "0011", "0111", "1000"]]
    )
    winnow = Winnow(threshold=4, balanced=False, shuffle=False).fit(X, X[:, 0])
    assert (winnow.n_updates_, winnow.coef_.tolist()) == (4, [[8, 1, 0.5, 1]])


def test_winnows_doubled_weights_give_the_same_score():
    x = np.array([1, 0.7, -0.4])
    winnow = Winnow(threshold=0).fit([x, -x], [1, 0], coef_init=[0.5, 0.2, -0.3])
    assert_allclose(winnow.doubled_coef_, [[0.5, 0.2, 0, 0, 0, 0.3]])
    assert_allclose([*winnow.decision_function([x]), *winnow.doubled_coef_ @ [*x, *-x]], 0.76)


def test_balanced_winnow_is_winnow_on_the_doubled_row(noisy):
    X, y = noisy()
    options = {"threshold": 1, "keep": "last", "max_updates": 50, "alpha": 1.5}
    doubled = Winnow(balanced=False, **options).fit(np.hstack([X, -X]), y).coef_[0]
    assert_allclose(Winnow(**options).fit(X, y).coef_[0], doubled[:6] - doubled[6:])


@pytest.mark.parametrize("width", [64, 4096])
def test_winnow_learns_a_disjunction_within_littlestones_bound(width):
    X = (np.random.default_rng(0).random((1000, width)) < 0.2).astype(np.float32)
    winnow = Winnow(balanced=False).fit(X, X[:, :3].any(axis=1))
    assert winnow.certificate_.converged
    assert winnow.n_updates_ <= 2 + 3 * 3 * (1 + math.log2(width))


def test_a_learnt_threshold_finds_what_a_fixed_one_is_too_high_for():
    X, y = np.array([[0.0], [0.001]]), [0, 1]
    assert Winnow(balanced=False, threshold="learn", max_iter=20).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("balanced", [True, False])
@pytest.mark.parametrize(("scale", "updates"), [(1, 10**6), (1e6, 1000)])
def test_winnow_never_overflows(noisy, balanced, scale, updates):
    X, y = noisy(2000)
    winnow = Winnow(balanced=balanced, keep="average", tol=None, max_iter=None, max_updates=updates)
    assert np.isfinite(winnow.fit(X * scale, y).decision_function(X * scale)).all()


def test_a_network_written_down():
    first = [[-1, 0], [0, -1], [1, 0], [0, 1]], [0.5, 0.75, -1.5, -0.25]
    layers = [first, ([[1, 1, 0, 0], [0, 0, 1, 1]], [-1.5, -1.5]), ([1, 1], -0.5)]
    network = ThresholdNetwork.from_layers(layers)
    x, y = np.mgrid[-1:3:0.25, -1:3:0.25].reshape(2, -1)
    expected = ((x <= 0.5) & (y <= 0.75)) | ((x >= 1.5) & (y >= 0.25))
    assert network.predict(np.column_stack([x, y])).tolist() == expected.tolist()
    assert network.rule("xy") == "1 if (x ≤ 0.5 and y ≤ 0.75) or (x ≥ 1.5 and y ≥ 0.25)"
    with pytest.raises(InputError, match="three pairs"):
        ThresholdNetwork.from_layers(layers[:2])


def test_a_network_learns_what_no_plane_can():
    assert ThresholdNetwork().fit(*XOR).certificate_.converged
    for make in (make_moons, make_circles):
        training, test = (make(500, noise=0.03, random_state=seed) for seed in (0, 1))
        network = ThresholdNetwork().fit(*training)
        assert (network.score(*training), network.score(*test) > 0.95) == (1, True)
        twin = ThresholdNetwork.from_layers(network.layers_)
        assert np.array_equal(twin.predict(test[0]), network.predict(test[0]))


def test_a_network_stops_at_its_cap(noisy):
    certificate = ThresholdNetwork(5).fit(*noisy(500)).certificate_
    assert (certificate.stop_reason, certificate.units) == ("max_units", 5)


@pytest.mark.parametrize("width", [2, 3, 7])
def test_polar_coordinates_part_shells_and_can_be_undone(width):
    X = np.random.default_rng(0).standard_normal((200, width))
    y = np.arange(200) % 2
    X *= ((1 + y) / np.linalg.norm(X, axis=1))[:, None]
    assert make_pipeline(PolarFeatures(), Perceptron()).fit(X, y).score(X, y) == 1
    polar = PolarFeatures(center="mean").fit(X)
    assert_allclose(polar.inverse_transform(polar.transform(X)), X, atol=1e-12)
