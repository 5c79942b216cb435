"""Options whose values need more reading than the parser gives them."""

import ast
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from widemargin.core.exceptions import InputError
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


def parse_costs(costs: Sequence[str]) -> dict[str, Any]:
    """Read ``--cost``.

    >>> parse_costs(["bad=5", "<=50K=0.5"])
    {'bad': 5, '<=50K': 0.5}
    """
    return {label: _value(cost) for label, cost in _split_last("--cost", costs, "LABEL=5")}


def parse_ceiling(text: str | None) -> Any:
    """Read ``--max-false-positives``.

    >>> parse_ceiling("0.01"), parse_ceiling("spam=0.5%")
    (0.01, {'spam': 0.005})
    """
    if text is None:
        return None
    label, _, rate = text.rpartition("=")
    share = _value(rate.strip().removesuffix("%"))
    share = share / 100 if "%" in rate and isinstance(share, int | float) else share
    return {label.strip(): share} if label else share


def parse_types(types: Sequence[str]) -> dict[str | int, str]:
    """Read ``--type``."""
    return {name: kind.lower() for name, kind in _split_last("--type", types, "COLUMN=category")}


def check_output(output: Path, *inputs: Path) -> None:
    """Refuse an output that cannot be written, or that would destroy an input."""
    check_writable(output)
    if output.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet"):
        raise InputError(f"Cannot write {output}: tables are written as CSV, so name it that way.")
    for source in inputs:
        is_same = output.is_file() and source.is_file() and output.samefile(source)
        if is_same or (not output.exists() and output.resolve() == source.resolve()):
            raise InputError(f"The output {output} is also an input. Choose another name.")


def _split(option: str, text: str, example: str) -> tuple[str, str]:
    sign = re.search(r"(?<=[^<>!])=", text) or re.search(r"(?<=.)=", text)  # not that of <=
    if sign is None:
        raise InputError(f"{option} takes a form like {example}, not {text!r}.")
    return text[: sign.start()].strip(), text[sign.end() :].strip()


def _split_last(option: str, texts: Sequence[str], example: str) -> Iterator[tuple[str, str]]:
    for text in texts:
        name, _, value = text.rpartition("=")
        if not name:
            raise InputError(f"{option} takes a form like {example}, not {text!r}.")
        yield name.strip(), value.strip()


def _value(text: str) -> Any:
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
