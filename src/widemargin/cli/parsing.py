"""Parse and check the values of flags, where that takes more than converting a type."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from widemargin.core.exceptions import InputError, ModelFileError
from widemargin.core.paths import expand_home

_KEYWORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}
_SIGNS = re.compile("[%％$€£¥￥]")
_UNDECODED = re.compile("[\ud800-\udfff]")  # as Python spells such bytes of an argument


def parse_parameters(assignments: Sequence[str]) -> dict[str, Any]:
    """Parse ``--set``.

    >>> parse_parameters(["C=inf", "loss=hinge", "tol=1e-3", "class_weight={'bad': 5}"])
    {'C': inf, 'loss': 'hinge', 'tol': 0.001, 'class_weight': {'bad': 5}}
    """
    pairs = (_split_at_first(text, "--set", "C=10") for text in assignments)
    return {name: _parse_literal(value) for name, value in pairs}


def parse_label_map(assignments: Sequence[str]) -> dict[str, str]:
    """Parse ``--map-label``.

    >>> parse_label_map(["<=50K.=<=50K", "maybe="])
    {'<=50K.': '<=50K', 'maybe': ''}
    """
    for text in filter(_UNDECODED.search, assignments):
        raise InputError(f"--map-label {text!r} has bytes that are not text in this locale.")
    return dict(_split_at_first(text, "--map-label", "OLD=NEW") for text in assignments)


def parse_costs(assignments: Sequence[str]) -> dict[str, Any]:
    """Parse ``--cost``.

    >>> parse_costs(["bad=5", "<=50K=0.5"])
    {'bad': 5, '<=50K': 0.5}
    """
    pairs = (_split_at_last(text, "--cost", "LABEL=5") for text in assignments)
    return {label: _parse_literal(cost) for label, cost in pairs}


def parse_max_false_positives(text: str | None) -> Any:
    """Parse ``--max-false-positives``.

    >>> parse_max_false_positives("0.01"), parse_max_false_positives("spam=0.5%")
    (0.01, {'spam': 0.005})
    """
    if text is None:
        return None
    label, _, rate_text = text.rpartition("=")
    rate = _parse_literal(rate_text.strip().removesuffix("%"))
    if "%" in rate_text and isinstance(rate, int | float):
        rate /= 100
    return {label.strip(): rate} if label else rate


def parse_types(assignments: Sequence[str]) -> dict[str | int, str]:
    """Parse ``--type``.

    >>> parse_types(["zip=Category"])
    {'zip': 'category'}
    """
    pairs = (_split_at_last(text, "--type", "COLUMN=category") for text in assignments)
    return {column: kind.lower() for column, kind in pairs}


def parse_special(assignments: Sequence[str]) -> dict[str, list[float]]:
    """Parse ``--special``.

    >>> parse_special(["lates=96, 98", "income=-$1", "lates=099", "used=999%"])
    {'lates': [96.0, 98.0, 99.0], 'income': [-1.0], 'used': [999.0]}
    """
    special: dict[str, list[float]] = {}
    for text in assignments:
        column, codes = _split_at_last(text, "--special", "COLUMN=96,98")
        try:
            special.setdefault(column, []).extend(map(float, _SIGNS.sub("", codes).split(",")))
        except ValueError:
            raise _malformed(text, "--special", "COLUMN=96,98") from None
    return special


def parse_monotone(assignments: Sequence[str]) -> dict[str | int, str]:
    """Parse ``--monotone``.

    >>> parse_monotone(["age=Down", "auto"])
    {'age': 'down', '*': 'auto'}
    """
    texts = ("*=auto" if text.lower() == "auto" else text for text in assignments)
    directions: dict[str | int, str] = {}
    for text in texts:
        column, direction = _split_at_last(text, "--monotone", "COLUMN=up, COLUMN=down or auto")
        if (first := directions.setdefault(column, direction.lower())) != direction.lower():
            raise InputError(
                f"--monotone gives {column!r} both {first} and {direction}. Choose one."
            )
    return directions


def check_output(output: Path | None, *inputs: Path) -> None:
    """Refuse an output that cannot be written, or is an input. None is standard output."""
    from widemargin.io import overwrite  # which loads Polars, and so would slow --help

    overwrite.check_output(output and expand_home(output), *inputs)


@contextmanager
def noticing_swapped(model: Path, files: Sequence[Path]) -> Iterator[None]:
    """If the model cannot be loaded, and one of the data files is a model, say so."""
    try:
        yield
    except ModelFileError:
        if not _is_model(model) and (found := next(filter(_is_model, files), None)):
            raise InputError(
                f"{found} is a model, and {model} is not. Give the model first."
            ) from None
        raise


def _is_model(path: Path) -> bool:
    from widemargin.serialization import container

    try:
        container.read(path)
    except ModelFileError:
        return False
    return True


def _split_at_first(text: str, flag: str, example: str) -> tuple[str, str]:
    """Split at the first "=", preferring one that is not part of "<=", ">=" or "!="."""
    equals = re.search(r"(?<=[^<>!])=", text) or re.search(r"(?<=.)=", text)
    if equals is None:
        raise _malformed(text, flag, example)
    return text[: equals.start()].strip(), text[equals.end() :].strip()


def _split_at_last(text: str, flag: str, example: str) -> tuple[str, str]:
    """Split at the last "=", so that the name may contain others."""
    name, _, value = text.rpartition("=")
    if not name:
        raise _malformed(text, flag, example)
    return name.strip(), value.strip()


def _malformed(text: str, flag: str, example: str) -> InputError:
    return InputError(f"{flag} takes a form like {example}, not {text!r}.")


def _parse_literal(text: str) -> Any:
    """Return a Python literal's value, or else the text. The library checks its type."""
    if text.lower() in _KEYWORDS:
        return _KEYWORDS[text.lower()]
    try:
        with warnings.catch_warnings(action="ignore"):  # of text that is nearly Python, as "1if" is
            tree = ast.parse(text, mode="eval")
        return ast.literal_eval(tree) if all(map(_is_plain, ast.walk(tree))) else text
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def _is_plain(node: ast.AST) -> bool:
    """Whether a part of a literal is one that a model file can store, and a float can hold."""
    if not isinstance(node, ast.Constant):
        return not isinstance(node, ast.Set | ast.Call)
    if isinstance(node.value, int):
        return node.value <= sys.float_info.max
    return isinstance(node.value, float | str | None)
