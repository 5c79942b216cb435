"""The state from which a trained model goes on learning."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.core.errors import ModelFileError
from widemargin.io import model_file
from widemargin.online.learning import Learning
from widemargin.online.plane import Rule
from widemargin.online.rehearsal import Rehearsal
from widemargin.workflow.persistence import KINDS
from widemargin.workflow.trained import Sequel


@dataclass(frozen=True, eq=False)
class StreamState:
    """Straight after `train` there is only the rule, and the weights are the model's."""

    rule: Rule
    learning: Learning | None = None
    rehearsal: Rehearsal | None = None
    margins: Any = None
    """The latest rows' leads, negative if wrong, if the probabilities are fitted to those."""

    def __post_init__(self) -> None:
        margins = np.empty(0) if self.margins is None else self.margins
        if not isinstance(margins, np.ndarray) or margins.ndim != 1 or margins.dtype != np.float64:
            raise ValueError("the margins are not a line of numbers")
        if not (np.abs(margins) < 1e150).all():
            raise ValueError("the margins are out of range")

    def packed(self) -> Sequel:
        return Sequel(np.frombuffer(model_file.to_bytes(self, KINDS), np.uint8))

    @classmethod
    def unpacked(cls, sequel: Sequel) -> "StreamState":
        state = model_file.from_bytes(sequel.content.tobytes(), KINDS)
        if not isinstance(state, cls):
            raise ModelFileError("The model's state for learning is damaged.")
        return state
