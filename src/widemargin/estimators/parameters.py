"""Checks on an estimator's parameters. Each is honoured or refused by name, never ignored."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from sklearn.utils import check_random_state

from widemargin.core.driver import Limits
from widemargin.core.exceptions import InputError

Choice = TypeVar("Choice")


def one_of(name: str, value: Any, choices: Collection[Choice], reason: str = "") -> Choice:
    """Return the choice that equals the value."""
    is_scalar = isinstance(value, str | int | None) or np.ndim(value) == 0
    for choice in choices:
        if is_scalar and value == choice:
            return choice
    allowed = " or ".join(map(repr, choices))
    raise InputError(f"{name}={value!r} is not supported. Use {allowed}. {reason}".strip())


def flag(name: str, value: Any) -> bool:
    return one_of(name, value, (True, False))


def positive(name: str, value: Any, *, infinite: bool = False) -> float:
    if not isinstance(value, Real) or not (
        0 < float(value) < math.inf or (infinite and value == math.inf)
    ):
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def finite(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def non_negative(name: str, value: Any) -> float:
    if finite(name, value) < 0:
        raise InputError(f"{name} must be 0 or more, not {value!r}.")
    return float(value)


def fraction(name: str, value: Any) -> float:
    if not 0 <= finite(name, value) <= 1:
        raise InputError(f"{name} must be from 0 to 1, not {value!r}.")
    return float(value)


def whole(name: str, value: Any, least: float = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        bound = f" of at least {least}" if math.isfinite(least) else ""
        raise InputError(f"{name} must be a whole number{bound}, not {value!r}.")
    return int(value)


def jobs(n_jobs: Any) -> int | None:
    return None if n_jobs is None else whole("n_jobs", n_jobs, -math.inf)


def seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    return whole("random_state", random_state, 0) % 2**63


def limits(estimator: Any) -> Limits:
    """Read ``max_iter``, ``max_time`` and ``verbose``, as far as a learner has them."""
    max_iter, max_time = getattr(estimator, "max_iter", None), estimator.max_time
    return Limits(
        None if max_iter in (None, -1) else whole("max_iter", max_iter),
        None if max_time is None else positive("max_time", max_time, infinite=True),
        bool(estimator.verbose),
    )
