"""Three layers of step units: half-spaces, AND for convex cells, and OR for their union.

A unit fires, giving 1 and not 0, when its weighted inputs and its bias add up to at least zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Matrix
from widemargin.linear.model import LinearModel

_JUST_ABOVE_ZERO = 1e-300
_OUTSIDE = -1e6  # the depth of a row in a union of no cells


@dataclass(frozen=True, eq=False)
class NetworkModel:
    """One output unit for two classes, else one for each class."""

    half_spaces: LinearModel
    cells: LinearModel
    unions: LinearModel

    def __post_init__(self) -> None:
        if (self.cells.n_features, self.unions.n_features) != (
            self.half_spaces.n_scores,
            self.cells.n_scores,
        ):
            raise ValueError("each layer needs a weight for each unit of the layer before")

    @property
    def n_features(self) -> int:
        return self.half_spaces.n_features

    @property
    def n_scores(self) -> int:
        return self.unions.n_scores

    def scores(self, X: Matrix) -> Floats:
        """Return a score that is above zero exactly where an output fires.

        In an OR of ANDs, its size is how deep the row lies in its best cell, or how far outside.
        """
        sides = self.half_spaces.scores(X)
        inside = self.cells.scores((sides >= 0).astype(np.float64)) >= 0
        outputs = self.unions.scores(inside.astype(np.float64))
        sizes = np.abs(self._depths(sides) if self._is_or_of_ands else outputs)
        return np.where(outputs >= 0, 1.0, -1.0) * np.maximum(sizes, _JUST_ABOVE_ZERO)

    def rules(self, names: Sequence[str]) -> list[str]:
        """Spell out each output as an OR of ANDs of half-spaces."""
        if not self._is_or_of_ands:
            raise InputError("These layers are not an OR of ANDs, so there is no rule to print.")
        cells = [
            " and ".join(
                self._condition(k, line[k] > 0, names) for k in np.flatnonzero(line).tolist()
            )
            or "always"
            for line in self.cells.coef
        ]
        return [
            " or ".join(f"({cells[k]})" for k in np.flatnonzero(line)) or "never"
            for line in self.unions.coef
        ]

    @cached_property
    def _is_or_of_ands(self) -> bool:
        """A cell must fire with all its inputs at their best and no fewer; a union with any one."""
        for weights, bias in zip(self.cells.coef, self.cells.intercept, strict=True):
            spare = weights[weights > 0].sum() + bias
            if not 0 <= spare < np.abs(weights[weights != 0]).min(initial=np.inf):
                return False
        weights, biases = self.unions.coef, self.unions.intercept[:, None]
        return bool((biases < 0).all() and ((weights == 0) | (weights + biases >= 0)).all())

    def _depths(self, sides: Floats) -> Floats:
        cells = np.column_stack(
            [
                (sides[:, line != 0] * np.sign(line[line != 0])).min(axis=1, initial=-_OUTSIDE)
                for line in self.cells.coef
            ]
        )
        return np.column_stack(
            [cells[:, line != 0].max(axis=1, initial=_OUTSIDE) for line in self.unions.coef]
        )

    def _condition(self, unit: int, fires: bool, names: Sequence[str]) -> str:
        weights, bias = self.half_spaces.coef[unit], self.half_spaces.intercept[unit]
        used = np.flatnonzero(weights)
        scale = weights[used[np.abs(weights[used]).argmax()]] if len(used) else 1.0
        terms = [(weights[j] / scale, names[j]) for j in used.tolist()]
        text = (
            " + ".join(name if size == 1 else f"{size:.6g}·{name}" for size, name in terms) or "0"
        )
        relation = ("≥" if scale > 0 else "≤") if fires else ("<" if scale > 0 else ">")
        return f"{text.replace('+ -', '− ')} {relation} {-bias / scale + 0.0:.10g}"
