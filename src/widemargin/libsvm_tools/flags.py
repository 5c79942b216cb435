"""The command lines of LIBSVM and LIBLINEAR: flags of one letter, and then files."""

import logging
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.paths import expand_home
from widemargin.core.types import Floats, Integers

_WEIGHT_FLAG = re.compile(r"-w([-+]?[0-9]{1,10})")

_log = logging.getLogger(__name__)


class Domain(NamedTuple):
    """The finite numbers that a flag takes."""

    description: str
    contains: Callable[[float], bool]


def one_of(choices: Collection[int]) -> Domain:
    return Domain(f"one of {', '.join(map(str, choices))}", choices.__contains__)


NUMBER = Domain("a number", math.isfinite)
POSITIVE = Domain("a number above 0", lambda value: value > 0)
NON_NEGATIVE = Domain("a number, 0 or more", lambda value: value >= 0)
ZERO_OR_ONE = one_of([0, 1])

TRAINING_FLAGS: Mapping[str, Domain | None] = {
    "-c": POSITIVE,
    "-e": POSITIVE,
    "-n": Domain("a number above 0 and at most 1", lambda value: 0 < value <= 1),
    "-p": NON_NEGATIVE,
    "-q": None,
    "-v": Domain("a whole number, 2 or more", lambda value: value >= 2 and value.is_integer()),
    "-w": POSITIVE,
}
"""The flags that both trainers have. One without a domain takes no value."""


@dataclass(frozen=True)
class Arguments:
    """A command line that has been parsed."""

    flags: Mapping[str, float]
    """The value of each flag that was given: 1 if it takes none."""
    class_weight: Mapping[int, float]
    """For each label, the product of its ``-w`` flags."""
    files: Sequence[Path]

    def weights_of(self, labels: Integers) -> Floats:
        """Return the class weight of each label."""
        return np.array([self.class_weight.get(label, 1.0) for label in labels.tolist()])

    def warn_of_unused(self, unused: Collection[str], problem: str) -> None:
        """Name the flags that are no part of a problem. Scripts such as grid.py pass them."""
        for flag in self.flags:
            if flag in unused:
                _log.warning("%s has no effect on %s.", flag, problem)


def parse_arguments(
    words: Sequence[str], domains: Mapping[str, Domain | None], files: str
) -> Arguments:
    """Parse a command line. ``files`` names the files, with any optional one in brackets.

    >>> given = parse_arguments(["-q", "-w-1", "5", "rows"], TRAINING_FLAGS, "DATA [MODEL]")
    >>> "-q" in given.flags, given.class_weight, given.files[0].name
    (True, {-1: 5.0}, 'rows')
    """
    flags: dict[str, float] = {}
    class_weight: dict[int, float] = {}
    rest = list(words)
    while rest and _is_flag(rest[0]):
        word = rest.pop(0)
        weight_flag = _WEIGHT_FLAG.fullmatch(word)
        flag = "-w" if weight_flag else word
        if flag not in domains or word == "-w":
            known = " ".join("-wLABEL" if name == "-w" else name for name in sorted(domains))
            raise InputError(f"There is no flag {word}. The flags are {known}; see --help.")
        domain = domains[flag]
        flags[flag] = _parse_value(word, rest.pop(0) if rest else "", domain) if domain else 1
        if weight_flag:
            label = int(weight_flag[1])
            class_weight[label] = class_weight.get(label, 1) * flags[flag]
            if not 0 < class_weight[label] < math.inf:
                raise InputError(
                    f"The values of {word} multiply to {class_weight[label]:g}. Give one."
                )

    if late_flag := next(filter(_is_flag, rest), None):
        raise InputError(f"{late_flag} comes after the file {rest[0]}. Give the flags first.")
    n_files = len(files.split())
    if not n_files - files.count("[") <= len(rest) <= n_files:
        raise InputError(f"Give the flags, and then the files {files}; see --help.")
    paths = [expand_home(name) for name in rest]
    return Arguments(flags, class_weight, paths)


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-"


def _parse_value(flag: str, text: str, domain: Domain) -> float:
    with suppress(ValueError):
        value = float(text)
        if math.isfinite(value) and domain.contains(value):
            return value
    raise InputError(f"{flag} takes {domain.description}, not {text!r}.")
