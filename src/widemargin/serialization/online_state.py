"""The state from which a trained model goes on learning."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.core.exceptions import ModelFileError
from widemargin.inference.online_state import PackedOnlineState
from widemargin.online.model import OnlineModel
from widemargin.online.replay import ReplayBuffer
from widemargin.online.weights import UpdateRule
from widemargin.serialization import model_file
from widemargin.serialization.persistence import KINDS


@dataclass(frozen=True, eq=False)
class OnlineState:
    """Straight after `train` there is only the rule, and the weights are the model's."""

    rule: UpdateRule
    learning: OnlineModel | None = None
    rehearsal: ReplayBuffer | None = None
    margins: Any = None
    """The latest rows' leads, negative if wrong, if the probabilities are fitted to those."""

    def __post_init__(self) -> None:
        margins = np.empty(0) if self.margins is None else self.margins
        if not isinstance(margins, np.ndarray) or margins.ndim != 1 or margins.dtype != np.float64:
            raise ValueError("the margins are not a line of numbers")
        if not (np.abs(margins) < 1e150).all():
            raise ValueError("the margins are out of range")

    def packed(self) -> PackedOnlineState:
        return PackedOnlineState(np.frombuffer(model_file.to_bytes(self, KINDS), np.uint8))

    @classmethod
    def unpacked(cls, online_state: PackedOnlineState) -> "OnlineState":
        state = model_file.from_bytes(online_state.content.tobytes(), KINDS)
        if not isinstance(state, cls):
            raise ModelFileError("The model's state for learning is damaged.")
        return state
