import itertools

from widemargin.core.driver import Limits, Step, drive, estimate_progress


def counting_trainer(stop_at=None, log=None):
    try:
        for k in itertools.count(1):
            yield Step(k, {"k": k}, 0.5, "converged" if k == stop_at else None)
    finally:
        if log is not None:
            log.append("closed")


def test_a_trainer_can_stop_by_itself():
    outcome = drive(counting_trainer(stop_at=3), Limits(max_iter=3))
    assert (outcome.state, outcome.stop_reason) == (3, "converged")
    assert [(record["step"], record["k"]) for record in outcome.history] == [(1, 1), (2, 2), (3, 3)]


def test_a_limit_ends_the_run_and_closes_the_trainer():
    log = []
    outcome = drive(counting_trainer(log=log), Limits(max_iter=4))
    assert (outcome.state, outcome.stop_reason, log) == (4, "max_iter", ["closed"])


def test_a_time_limit_still_allows_one_step():
    outcome = drive(counting_trainer(), Limits(max_time=1e-12))
    assert (outcome.state, outcome.stop_reason) == (1, "max_time")


def test_progress_goes_to_standard_error(capsys):
    drive(counting_trainer(stop_at=2), Limits(verbose=True))
    printed = capsys.readouterr()
    assert (printed.out, "k 2" in printed.err) == ("", True)


def test_progress_follows_the_logarithm_of_the_error():
    assert [round(estimate_progress(error, 1e-4), 9) for error in (5, 1e-2, 1e-5)] == [0, 0.5, 1]
