"""What `Perceptron` and `Winnow` share."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self, get_args

from widemargin.compute.rows import Rows
from widemargin.compute.threads import Team
from widemargin.core.errors import InputError
from widemargin.estimators import parameters
from widemargin.estimators.online import OnlineClassifier
from widemargin.online.guarantee import certify
from widemargin.online.learning import to_model
from widemargin.online.mistakes import ADDITIVE, MistakeRule
from widemargin.online.passes import Schedule, run_passes
from widemargin.online.perceptron_fit import Keep, Line, Options, Trainer
from widemargin.online.plane import Lesson


class MistakeDriven(OnlineClassifier):
    """A classifier that changes its weights only when it is wrong."""

    updates_: list[dict[str, Any]]

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over a batch. A class that is new, in ``y`` or ``classes``, is added."""
        reason = "partial_fit never has all the rows at once."
        parameters.one_of("keep", self.keep, ["auto", "last", "average"], reason)
        parameters.one_of("shuffle", self.shuffle, [True, False], reason)
        parameters.one_of("max_updates", self.max_updates, [None], "It ends only fit.")
        parameters.one_of("record", self.record, [False], "Read coef_ after each row instead.")
        self.updates_ = []
        return super().partial_fit(X, y, classes, sample_weight)

    @abstractmethod
    def _rule_for_stream(self, squared_length: float, width: int, height: int) -> MistakeRule: ...

    def _make_rule(self, rows: Rows, lesson: Lesson, height: float | None) -> MistakeRule:
        return self._rule_for_stream(1.0, rows.width, rows.height)

    def _leaning(self, rule: Any, lesson: Lesson) -> float:
        return float(self.eta0) * super()._leaning(rule, lesson)

    def _rule_with(
        self, kind: int, unit: float, intercept: float, learns_intercept: bool
    ) -> MistakeRule:
        falls = self.learning_rate == "falling"
        return MistakeRule(
            kind=kind,
            rate=unit * parameters.positive("eta0", self.eta0),
            delay=parameters.positive("t0", self.t0) if falls else 0.0,
            margin=parameters.non_negative("margin", self.margin),
            intercept=intercept,
            learns_intercept=learns_intercept,
            averaged=self.keep in ("auto", "average"),
        )

    def _run(
        self, rows: Rows, lesson: Callable[[int], Lesson], schedule: Schedule, team: Team
    ) -> None:
        rule, planes = self.learning_.rule, self.learning_.planes
        assert isinstance(rule, MistakeRule)
        from_zero = not any(plane.vector.any() or plane.last()[1] for plane in planes)
        members = team if len(planes) == 1 else team.alone()
        self.updates_ = []

        def note(k: int, row: int, line: Line) -> None:
            self.updates_.append({"plane": k, "row": row, "coef": line[0], "intercept": line[1]})

        def trainer(k: int) -> Trainer:
            options = Options(
                self.keep, self.max_updates, partial(note, k) if self.record else None
            )
            return Trainer(rule, planes[k], rows, partial(lesson, k), schedule, options, members)

        trainers = list(map(trainer, range(len(planes))))
        limits = parameters.limits(self)
        outcome = run_passes((t.steps() for t in trainers), len(planes), limits, team)
        lines, weights = [t.kept() for t in trainers], lesson(0).weights
        is_plain = (
            rule.kind == ADDITIVE
            and not rule.delay
            and weights.max() == 1 == weights[weights > 0].min()
        )
        self.updates_.sort(key=lambda update: update["plane"])
        self.kept_, self.history_ = to_model(lines), outcome.history
        self.n_iter_ = max(progress.passes for progress in outcome.state)
        lessons, reason = map(lesson, range(len(planes))), outcome.stop_reason
        self.certificate_ = certify(
            rule,
            rows,
            lines,
            lessons,
            self.n_updates_,
            reason,
            team,
            is_textbook=from_zero and is_plain,
        )

    def _check_parameters(self) -> None:
        parameters.one_of("keep", self.keep, get_args(Keep))
        parameters.one_of("shuffle", self.shuffle, [True, False, "mistakes"])
        parameters.one_of("learning_rate", self.learning_rate, ["constant", "falling"])
        if (self.t0 is None) == (self.learning_rate == "falling"):
            raise InputError(
                "t0 and learning_rate='falling' go together: the rate is eta0/(t + t0)."
            )
        parameters.flag("record", self.record)
        if self.max_updates is not None:
            parameters.whole("max_updates", self.max_updates)
        self._rule_with(ADDITIVE, 1.0, 0.0, True), self._schedule(1, None)
