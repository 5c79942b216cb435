"""Options whose values need more reading than the parser gives them."""

import ast
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from widemargin.core.errors import InputError
from widemargin.io.atomic import check_writable

_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}


def parse_settings(settings: Sequence[str]) -> dict[str, Any]:
    """Read ``--set``.

    >>> parse_settings(["C=inf", "loss=hinge", "tol=1e-3", "class_weight={'bad': 5}"])
    {'C': inf, 'loss': 'hinge', 'tol': 0.001, 'class_weight': {'bad': 5}}
    """
    return {name: _value(text) for name, text in (_split("--set", s, "C=10") for s in settings)}


def parse_respellings(respellings: Sequence[str]) -> dict[str, str]:
    """Read ``--map-label``.

    >>> parse_respellings(["<=50K.=<=50K", "maybe="])
    {'<=50K.': '<=50K', 'maybe': ''}
    """
    return dict(_split("--map-label", respelling, "OLD=NEW") for respelling in respellings)


def check_output(output: Path, *inputs: Path) -> None:
    """Refuse an output that cannot be written, or that would destroy an input."""
    check_writable(output)
    for source in inputs:
        is_same = output.is_file() and source.is_file() and output.samefile(source)
        if is_same or (not output.exists() and output.resolve() == source.resolve()):
            raise InputError(f"The output {output} is also an input. Choose another name.")


def _split(option: str, text: str, example: str) -> tuple[str, str]:
    sign = re.search(r"(?<=[^<>!])=", text) or re.search(r"(?<=.)=", text)  # not that of <=
    if sign is None:
        raise InputError(f"{option} takes a form like {example}, not {text!r}.")
    return text[: sign.start()].strip(), text[sign.end() :].strip()


def _value(text: str) -> Any:
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
