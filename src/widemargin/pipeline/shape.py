"""``monotone=`` and ``pairs=``: the user's limits on the shape of an additive model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Self, TypeAlias

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.io.schema import Schema
from widemargin.io.table import find_columns, format_names
from widemargin.preprocessing.table import TableEncoder

Monotone: TypeAlias = str | Mapping[str | int, str]
"""A direction for each of some columns, or "auto" for all numbers."""

EVERY_NUMBER = "*"
"""As a column, it stands for all the numbers that are not named."""

_SIGNS = {"up": 1, "down": -1, "auto": 0}


@dataclass(frozen=True)
class Shape:
    """The columns whose curves must be monotone, with their directions, and the most pairs."""

    monotone: dict[str, str] = field(default_factory=dict)
    pairs: int | None = None

    @classmethod
    def parse(cls, monotone: Monotone | None, pairs: int | None) -> Self:
        if pairs is not None and (
            isinstance(pairs, bool) or not isinstance(pairs, Integral) or pairs < 0
        ):
            raise InputError(f"{option('pairs')} must be a whole number from 0, not {pairs!r}.")
        given = {EVERY_NUMBER: "auto"} if monotone == "auto" else monotone or {}
        if not isinstance(given, Mapping) or not set(map(str, given.values())) <= _SIGNS.keys():
            raise InputError(
                f"{option('monotone', monotone)} is not understood. A column goes up or down, as "
                f"in {option('monotone', {'age': 'down'})}, and {option('monotone', 'auto')} "
                "takes the direction of every number from the data."
            )
        directions = {str(column): str(direction) for column, direction in given.items()}
        return cls(directions, None if pairs is None else int(pairs))

    @property
    def asked(self) -> str | None:
        """The option that only the additive model can honour, if one was given."""
        return option("monotone") if self.monotone else option("pairs") if self.pairs else None

    def named(self, schema: Schema) -> Self:
        """Return the shape with columns spelt as in the source, and not given by position."""
        monotone: dict[str, str] = {}
        for given, direction in self.monotone.items():
            name = column_name(given, schema, "monotone")
            if (first := monotone.setdefault(name, direction)) != direction:
                raise InputError(
                    f"{option('monotone')} gives {name!r} both {first} and {direction}. Choose one."
                )
        return type(self)(monotone, self.pairs)

    def check_columns(self, encoder: TableEncoder) -> None:
        numbers = encoder.numbers.names
        for column in self.monotone:
            if column not in numbers and (column != EVERY_NUMBER or not numbers):
                culprit = "the model has none" if not numbers else f"{column!r} is not one"
                listed = f" They are {format_names(numbers)}." if numbers else ""
                raise InputError(
                    f"{option('monotone')} is for numeric features, and {culprit}.{listed}"
                )

    def directions(self, encoder: TableEncoder, event_sign: int) -> dict[int, int]:
        """Return the sign of the score's slope for each monotone term, or 0 if the data decide."""
        otherwise = self.monotone.get(EVERY_NUMBER)
        given = (self.monotone.get(name, otherwise) for name in encoder.numbers.names)
        return {term: event_sign * _SIGNS[own] for term, own in enumerate(given) if own}


def column_name(given: str, schema: Schema, option_name: str) -> str:
    """Return the source's name for a column's name or position. An unknown one stays as it is."""
    names = [column.name for column in schema.columns]
    found = {str(position + 1): position for position in range(len(names))}
    found |= find_columns([given], names, option(option_name))
    return names[found[given]] if given in found else given


def describe_directions(encoder: TableEncoder, directions: Sequence[int], event_sign: int) -> str:
    """Return the direction in which the event moves with each monotone column."""
    signs = zip(encoder.numbers.names, directions, strict=False)
    return "; ".join(f"{n} {'up' if sign == event_sign else 'down'}" for n, sign in signs if sign)
