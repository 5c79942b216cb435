"""Validation of an estimator's parameters, each of which is honoured or refused by name.

Each function returns the value as a plain Python type, or raises InputError.
"""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Protocol, TypeAlias, TypeVar, get_args

import numpy as np
from sklearn.utils import check_random_state

from widemargin.core.driver import Limits
from widemargin.core.exceptions import InputError
from widemargin.core.types import Floats
from widemargin.numerics.device import Device
from widemargin.numerics.overflow import MAX_MAGNITUDE

Choice = TypeVar("Choice")
RandomState: TypeAlias = int | np.random.RandomState | None
"""What ``random_state`` takes."""

# The built-in types come first, since a test against an abstract class is slow.
_REAL = (float, int, Real)
_INTEGRAL = (int, Integral)


class _HasLimits(Protocol):
    @property
    def max_time(self) -> float | None: ...

    @property
    def verbose(self) -> bool: ...


def one_of(name: str, value: object, choices: Collection[Choice], reason: str = "") -> Choice:
    """Return the choice that equals the value. ``reason`` is added to the error message."""
    # An array would be compared with each choice element by element.
    is_scalar = (
        value is None or isinstance(value, (str, int)) or np.asarray(value, object).ndim == 0
    )
    for choice in choices:
        if is_scalar and value == choice:
            return choice
    allowed = " or ".join(map(repr, choices))
    raise InputError(f"{name}={value!r} is not supported. Use {allowed}. {reason}".strip())


def unless_deprecated(value: object, default: object) -> object:
    """Return the value, or the default if it is "deprecated", scikit-learn's word for unset."""
    return default if isinstance(value, str) and value == "deprecated" else value


def unless_warn(value: object) -> object:
    """Return the value, or None for "warn", scikit-learn's default where one is about to change."""
    return None if isinstance(value, str) and value == "warn" else value


def is_default_grid(value: object, size: int) -> bool:
    """Return whether a parameter that gives values to try, or their number, is None or ``size``."""
    return value is None or (isinstance(value, Integral) and int(value) == size)


def boolean(name: str, value: object) -> bool:
    """Return a boolean."""
    return one_of(name, value, (True, False))


def positive(name: str, value: object, *, infinite: bool = False) -> float:
    """Return a number above 0, which must be finite unless ``infinite`` is set."""
    if not (isinstance(value, _REAL) and float(value) > 0 and (infinite or math.isfinite(value))):
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def scale(name: str, value: object, *, infinite: bool = False, zero: bool = False) -> float:
    """Return a positive factor, such as C, that is neither too large nor too small to compute with.

    ``infinite`` and ``zero`` allow those two values as well.
    """
    number = non_negative(name, value) if zero else positive(name, value, infinite=infinite)
    if 0 < number < 1 / MAX_MAGNITUDE or MAX_MAGNITUDE < number < math.inf:
        raise InputError(
            f"{name}={number:g} is too {'large' if number > 1 else 'small'} to compute with. "
            f"Keep it between {1 / MAX_MAGNITUDE:g} and {MAX_MAGNITUDE:g}."
        )
    return number


def scales(name: str, values: object, *, zero: bool = False) -> Floats:
    """Return one or more factors, each as `scale` does."""
    items = np.asarray(values, object).ravel().tolist()
    if not items:
        raise InputError(f"{name} is empty. Give one value or more.")
    return np.array([scale(f"each of {name}", item, zero=zero) for item in items])


def finite(name: str, value: object) -> float:
    """Return a finite number."""
    if not isinstance(value, _REAL) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def non_negative(name: str, value: object) -> float:
    """Return a finite number that is 0 or more."""
    number = finite(name, value)
    if number < 0:
        raise InputError(f"{name} must be 0 or more, not {value!r}.")
    return number


def fraction(name: str, value: object) -> float:
    """Return a number from 0 to 1, inclusive."""
    number = finite(name, value)
    if not 0 <= number <= 1:
        raise InputError(f"{name} must be from 0 to 1, not {value!r}.")
    return number


def integer(name: str, value: object, least: float = 1) -> int:
    """Return an integer that is ``least`` or more."""
    if not isinstance(value, _INTEGRAL) or int(value) < least:
        bound = f" of at least {least}" if math.isfinite(least) else ""
        raise InputError(f"{name} must be a whole number{bound}, not {value!r}.")
    return int(value)


def check_n_jobs(n_jobs: object) -> int | None:
    """Return ``n_jobs`` as an integer of either sign, or None."""
    return None if n_jobs is None else integer("n_jobs", n_jobs, -math.inf)


def device(value: object) -> Device:
    """Return "cpu" or "cuda"."""
    devices: tuple[Device, ...] = get_args(Device)
    return one_of("device", value, devices)


def seed(random_state: object) -> int:
    """Return an integer seed. None draws one from NumPy's global state, as in scikit-learn."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    return integer("random_state", random_state, 0) % 2**63


def limits(estimator: _HasLimits, least_max_iter: int = 1) -> Limits:
    """Return the driver's limits from ``max_time``, ``verbose`` and any ``max_iter``."""
    max_iter = getattr(estimator, "max_iter", None)  # boosting, for one, counts rounds instead
    max_time = estimator.max_time
    return Limits(
        None if max_iter in (None, -1) else integer("max_iter", max_iter, least_max_iter),
        None if max_time is None else positive("max_time", max_time, infinite=True),
        bool(estimator.verbose),
    )
