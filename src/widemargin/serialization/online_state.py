"""The state from which `learn` continues a trained model, and its conversion to the file schema."""

from dataclasses import dataclass, field

import msgspec
import numpy as np

from widemargin.core.types import Floats
from widemargin.inference.online_state import PackedOnlineState
from widemargin.online.confidence_weighted import Confidence
from widemargin.online.model import OnlineModel
from widemargin.online.replay import ReplayBuffer
from widemargin.online.weight_unit import WeightUnit
from widemargin.online.weights import UpdateRule
from widemargin.serialization import file_schema as fs
from widemargin.serialization.container import reporting_damage
from widemargin.serialization.matrices import dump_csr, dump_indices, dump_reals, load_csr
from widemargin.serialization.online_model import (
    dump_online_model,
    dump_rule,
    load_online_model,
    load_rule,
)
from widemargin.tasks.base import Task
from widemargin.tasks.classification import Classification

_MAX_MAGNITUDE = 1e150
"""Above anything that learning reaches, while a product of two such numbers is still finite."""


@dataclass(frozen=True, eq=False)
class OnlineState:
    """What `learn` needs. After `train` there is only the rule: the weights are the predictor's."""

    rule: UpdateRule | Confidence
    online_model: OnlineModel | None = None
    replay_buffer: ReplayBuffer | None = None
    margins: Floats | None = None
    """The margins of the latest predictions, if the calibration is refitted to those."""
    class_weights: dict[str, float] = field(default_factory=dict)
    """The factor that `train` gave each label's rows. Any other label has 1."""
    weight_unit: WeightUnit = field(default_factory=WeightUnit)

    def __post_init__(self) -> None:
        if not all(0 <= weight < _MAX_MAGNITUDE for weight in self.class_weights.values()):
            raise ValueError("a class weight is out of range")
        if self.margins is None:
            return
        if self.margins.ndim != 1 or not (np.abs(self.margins) < _MAX_MAGNITUDE).all():
            raise ValueError("the recent margins are not a vector of finite numbers")

    def packed(self) -> PackedOnlineState:
        """Return a snapshot that further learning does not change."""
        saved = fs.OnlineState(
            rule=_dump_rule(self.rule),
            model=None if self.online_model is None else dump_online_model(self.online_model),
            replay_buffer=None if self.replay_buffer is None else _dump_buffer(self.replay_buffer),
            recent_margins=self.margins,
            class_weights=self.class_weights,
            weight_unit=fs.WeightUnit(self.weight_unit.total, self.weight_unit.count),
        )
        return PackedOnlineState(saved)

    @classmethod
    def unpacked(cls, online_state: PackedOnlineState) -> "OnlineState":
        """Return the live state, having checked its shapes and indices."""
        saved = online_state.saved
        assert isinstance(saved, fs.OnlineState)
        with reporting_damage("This"):
            _check_magnitudes(saved)
            return cls(
                _load_rule(saved.rule),
                None if saved.model is None else load_online_model(saved.model),
                None if saved.replay_buffer is None else _load_buffer(saved.replay_buffer),
                saved.recent_margins,
                saved.class_weights,
                WeightUnit(saved.weight_unit.total, saved.weight_unit.count),
            )


def weights_by_label(task: Task, factors: Floats | None) -> dict[str, float]:
    """Return the class weights other than 1, by label: `learn` may give the classes new codes."""
    if factors is None or not isinstance(task, Classification):
        return {}
    pairs = zip(task.labels.names, factors.tolist(), strict=True)
    return {name: factor for name, factor in pairs if factor != 1}


def _check_magnitudes(value: object) -> None:
    """Refuse a saved number that would make the next scores NaN or infinite."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.astuple(value)
    if isinstance(value, tuple):
        for item in value:
            _check_magnitudes(item)
    elif isinstance(value, float | np.ndarray):
        largest = float(np.abs(value).max(initial=0))
        if not largest < _MAX_MAGNITUDE:
            raise ValueError("a number in the online state is out of range")


def _dump_rule(rule: UpdateRule | Confidence) -> fs.UpdateRule | fs.ConfidenceWeightedRule:
    if isinstance(rule, Confidence):
        return msgspec.structs.replace(
            fs.ConfidenceWeightedRule(**vars(rule)),
            features=dump_indices(rule.features),
            variances=dump_reals(rule.variances),
        )
    return dump_rule(rule)


def _load_rule(saved: fs.UpdateRule | fs.ConfidenceWeightedRule) -> UpdateRule | Confidence:
    if isinstance(saved, fs.ConfidenceWeightedRule):
        fields = msgspec.structs.asdict(saved)
        fields["features"] = saved.features.astype(np.int64)
        return Confidence(**fields)
    return load_rule(saved)


def _dump_buffer(buffer: ReplayBuffer) -> fs.ReplayBuffer:
    return fs.ReplayBuffer(
        samples=dump_csr(buffer.X),
        classes=buffer.class_codes,
        sample_weight=buffer.sample_weight,
        max_replays=buffer.max_replays,
        n_seen=buffer.n_seen,
        last_class=buffer.last_class,
        run_length=buffer.run_length,
        capacity=buffer.capacity,
    )


def _load_buffer(saved: fs.ReplayBuffer) -> ReplayBuffer:
    return ReplayBuffer(
        X=load_csr(saved.samples),
        class_codes=saved.classes,
        sample_weight=saved.sample_weight,
        max_replays=saved.max_replays,
        n_seen=saved.n_seen,
        last_class=saved.last_class,
        run_length=saved.run_length,
        capacity=saved.capacity,
    )
