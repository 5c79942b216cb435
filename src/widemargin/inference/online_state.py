"""The state from which `learn` continues a model, as a trained model holds it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class PackedOnlineState:
    """A rule and a state, kept as the bytes of a model file: predicting then needs no compiler."""

    content: NDArray[np.uint8]
