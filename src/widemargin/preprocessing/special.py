"""Special codes: values of a numeric column, such as 98 for "not known", that are not amounts."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.core.types import Floats, Integers
from widemargin.preprocessing.terms import get_numbers, spell_number

GivenCodes: TypeAlias = Mapping[Any, float | Iterable[float]]
"""For some columns, a code or several, as a user gives them."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class SpecialCodes:
    """The special codes of some numeric columns, with a row for each column.

    >>> special = SpecialCodes.of(["age", "lates"], {"lates": (96, 98)})
    >>> special.find(np.array([[96.0, 30.0], [98.0, 1.0]])).tolist()
    [[-1, -1], [1, -1]]
    """

    codes: Floats
    """Increasing in each row, which is filled up with NaN."""
    rates: Floats
    """The fraction of training rows with each code, which may be 0."""

    def __post_init__(self) -> None:
        if not (
            self.codes.ndim == 2
            and self.rates.shape == self.codes.shape
            and (self.rates >= 0).all()
            and not np.isinf(self.codes).any()
            and ((self.codes[:, :-1] < self.codes[:, 1:]) | np.isnan(self.codes[:, 1:])).all()
        ):
            raise ValueError("special codes must be finite and increasing, each with a rate")

    @classmethod
    def of(cls, names: Sequence[str], codes: Mapping[str, Sequence[float]]) -> Self:
        """Return the sorted codes that some of the named columns have, with rates of 0."""
        matrix = np.full((len(names), max(map(len, codes.values()), default=0)), np.nan)
        for name, own in codes.items():
            matrix[names.index(name), : len(own)] = own
        return cls(matrix, np.zeros(matrix.shape))

    def __getitem__(self, columns: slice | Integers) -> "SpecialCodes":
        return SpecialCodes(self.codes[columns], self.rates[columns])

    @property
    def n_codes(self) -> Integers:
        """The number of codes of each column."""
        return np.asarray((~np.isnan(self.codes)).sum(axis=1))

    def codes_of(self, column: int) -> Floats:
        codes: Floats = self.codes[column]
        return codes[~np.isnan(codes)]

    def find(self, values: Floats) -> Integers:
        """Return the position of each value among its column's codes, or −1 if it is not one."""
        positions = np.full(values.shape, -1)
        for position, codes in enumerate(self.codes.T):
            positions[values == codes[:, None]] = position
        return positions

    def count(self, frame: pl.DataFrame, names: Sequence[str]) -> Integers:
        """Return the number of a frame's rows with each code."""
        counts = np.zeros(self.codes.shape, np.int64)
        columns = np.flatnonzero(self.n_codes).tolist()
        values = get_numbers(frame, [names[column] for column in columns])
        for position, codes in enumerate(self.codes[columns].T):
            counts[columns, position] = (values == codes[:, None]).sum(axis=1)
        return counts

    def to_missing(self, frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        """Return a frame with null in place of each code."""
        masked = [
            frame[names[column]].cast(pl.Float64).replace(self.codes_of(column).tolist(), None)
            for column in np.flatnonzero(self.n_codes).tolist()
        ]
        return frame.with_columns(masked) if masked else frame

    def warn_of_absent(self, names: Sequence[str]) -> None:
        """Log a warning for each code that no training row has."""
        for column, position in np.argwhere(~np.isnan(self.codes) & (self.rates == 0)):
            _log.warning(
                "Column %r: the special code %s never occurs in training, so nothing is learnt "
                "of it, and it counts as the median. Check %s.",
                names[column],
                spell_number(self.codes[column, position]),
                option("special"),
            )


def check_codes(special: GivenCodes | None) -> dict[str, tuple[float, ...]]:
    """Return each column's distinct codes, sorted, or raise an `InputError`.

    >>> check_codes({"lates": [98, 96], "income": -1})
    {'lates': (96.0, 98.0), 'income': (-1.0,)}
    """
    usage = f"{option('special')} takes a column and its codes, which are numbers"
    if special is not None and not isinstance(special, Mapping):
        raise InputError(f"{usage}: give a dict such as {{'lates': [96, 98]}}, not {special!r}.")
    checked = {}
    for column, given in (special or {}).items():
        is_many = isinstance(given, Iterable) and not isinstance(given, str)
        codes: list[Any] = list(given) if is_many else [given]  # type: ignore[arg-type]
        if not codes:
            raise InputError(f"{usage}, but {column!r} has none.")
        for code in codes:
            if not (isinstance(code, Real) and math.isfinite(code)):
                raise InputError(f"{usage}, but {column!r} has {code!r}.")
        checked[str(column)] = tuple(sorted({float(code) for code in codes}))
    return checked
