"""A network of three layers of threshold units: half-spaces, AND units and OR units.

A unit fires, giving 1 instead of 0, when its weighted inputs plus its bias are at least zero. An
AND of half-spaces is a convex cell, and an OR of cells is their union.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats, Matrix
from widemargin.linear.model import LinearModel

_MIN_SCORE_SIZE = 1e-300  # so that a row on a boundary still gets a score with the right sign
_MAX_DEPTH = 1e6  # in a cell of no half-spaces, and negated in a union of no cells


@dataclass(frozen=True, eq=False)
class NetworkModel:
    """A fitted threshold network, with one output unit for two classes and else one per class."""

    half_spaces: LinearModel
    cells: LinearModel
    unions: LinearModel

    def __post_init__(self) -> None:
        if (
            self.cells.n_features != self.half_spaces.n_scores
            or self.unions.n_features != self.cells.n_scores
        ):
            raise ValueError("each layer needs a weight for each unit of the layer before")

    @property
    def n_features(self) -> int:
        return self.half_spaces.n_features

    @property
    def n_scores(self) -> int:
        return self.unions.n_scores

    def scores(self, X: Matrix) -> Floats:
        """Return a score for each row and output, which is positive exactly if the output fires.

        If the network is an OR of ANDs, the size of the score is how deep the row lies inside its
        best cell, or how far outside.
        """
        half_space_scores = self.half_spaces.scores(X)
        cell_scores = self.cells.scores(_step_function(half_space_scores))
        union_scores = self.unions.scores(_step_function(cell_scores))
        sizes = np.abs(self._depths(half_space_scores) if self._is_or_of_ands else union_scores)
        return np.where(union_scores >= 0, 1.0, -1.0) * np.maximum(sizes, _MIN_SCORE_SIZE)

    def rules(self, feature_names: Sequence[str]) -> list[str]:
        """Return each output as text: an OR of ANDs of linear inequalities."""
        if not self._is_or_of_ands:
            raise InputError("These layers are not an OR of ANDs, so there is no rule to print.")
        cell_rules = []
        for coef in self.cells.coef:
            units = np.flatnonzero(coef).tolist()
            inequalities = [self._inequality(k, coef[k] > 0, feature_names) for k in units]
            cell_rules.append(" and ".join(inequalities) or "always")
        return [
            " or ".join(f"({cell_rules[k]})" for k in np.flatnonzero(coef)) or "never"
            for coef in self.unions.coef
        ]

    @cached_property
    def _is_or_of_ands(self) -> bool:
        """Whether each cell needs all of its inputs to fire, and each union any one of its own.

        An input with a negative weight in a cell counts as negated.
        """
        for coef, bias in zip(self.cells.coef, self.cells.intercept, strict=True):
            highest_score = coef[coef > 0].sum() + bias
            smallest_weight = np.abs(coef[coef != 0]).min(initial=np.inf)
            if not 0 <= highest_score < smallest_weight:
                return False
        coef = self.unions.coef
        biases = self.unions.intercept[:, None]
        return bool((biases < 0).all() and ((coef == 0) | (coef + biases >= 0)).all())

    def _depths(self, half_space_scores: Floats) -> Floats:
        """Evaluate the network on real numbers, with min for AND and max for OR."""
        cell_depths = np.empty((len(half_space_scores), self.cells.n_scores))
        for cell, coef in enumerate(self.cells.coef):
            signed_scores = half_space_scores[:, coef != 0] * np.sign(coef[coef != 0])
            cell_depths[:, cell] = signed_scores.min(axis=1, initial=_MAX_DEPTH)
        return np.column_stack(
            [
                cell_depths[:, coef != 0].max(axis=1, initial=-_MAX_DEPTH)
                for coef in self.unions.coef
            ]
        )

    def _inequality(self, unit: int, fires: bool, feature_names: Sequence[str]) -> str:
        """Return the condition that a half-space fires, or does not, with its largest weight 1."""
        coef = self.half_spaces.coef[unit]
        features = np.flatnonzero(coef).tolist()
        scale = coef[np.abs(coef).argmax()] if features else 1.0
        terms = []
        for j in features:
            factor = coef[j] / scale
            terms.append(feature_names[j] if factor == 1 else f"{factor:.6g}·{feature_names[j]}")
        left_side = " + ".join(terms).replace("+ -", "− ") or "0"
        relation_if_fires, relation_otherwise = ("≥", "<") if scale > 0 else ("≤", ">")
        threshold = -self.half_spaces.intercept[unit] / scale + 0.0  # adding 0.0 turns −0 into 0
        return f"{left_side} {relation_if_fires if fires else relation_otherwise} {threshold:.10g}"


def _step_function(scores: Floats) -> Floats:
    return (scores >= 0).astype(np.float64)
