"""The user's labels: which spellings are one class, and each class's code.

Spellings that differ only by letter case, by spaces, by width (``ｇｏｏｄ``), by how accents are
encoded, or as ways to write one number (``-1.0`` and ``-1``) are one class, which goes by its
commonest spelling. But the zeros that end a fraction count, since ``1.1`` and ``1.10`` are
different sections or versions.
"""

import difflib
import logging
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.exceptions import InputError
from widemargin.core.labels import MAX_CLASSES, one_class, too_many_classes
from widemargin.core.options import option
from widemargin.core.plurals import counted
from widemargin.core.types import Floats, Integers
from widemargin.io.numerals import MISSING_STRINGS
from widemargin.io.table import format_names
from widemargin.io.values import LABEL_SEPARATOR

Key: TypeAlias = tuple[bool, Decimal | str, int]
"""Equal for the spellings of one class: whether it is no number, its value, and the decimal places
of a fraction. Numbers sort first, and by value."""

LabelType: TypeAlias = Literal["string", "integer", "float", "boolean"]

MISSING, UNKNOWN = -1, -2
"""The codes of a row without a label, and of a label that training never saw."""

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,3})?")
_OTHER_WIDTH = re.compile("[\uff00-\uffef]+")  # Unicode's halfwidth and fullwidth forms
_MAX_PLAUSIBLE_CLASSES = 20  # whatever they look like
_MIN_CASE_PAIRS = 10  # with so many letters in both cases, case is what tells labels apart
_MAX_UNSEEN_FRACTION = 0.05
_MAX_LABELS_SHOWN = 8

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labels:
    """The classes, in the order of their codes."""

    names: tuple[str, ...]
    type: LabelType
    case_matters: bool
    label_map: dict[str, str]
    """The label map of training, which applies to new data too."""

    def __post_init__(self) -> None:
        # A list of labels that is taken as one class has spaces between them, as its key has.
        names = tuple(name.replace(LABEL_SEPARATOR, " ") for name in self.names)
        object.__setattr__(self, "names", names)
        keys = {_key(name, self.case_matters, width_matters=True) for name in self.names}
        if not 1 <= len(keys) == len(self.values):
            raise ValueError("a model needs labels, all distinct")

    @cached_property
    def values(self) -> NDArray[Any]:
        """The labels as the type that they had in a frame, or would have in one."""
        match self.type:
            case "integer":
                return np.array([int(Decimal(name)) for name in self.names], np.int64)
            case "float":
                return np.array([float(name) for name in self.names])
            case "boolean":
                return np.array([name.lower() == "true" for name in self.names])
        return np.array(self.names, object)

    def describe(self, noun: str, plural: str) -> str:
        more = ", ..." if len(self.names) > _MAX_LABELS_SHOWN else ""
        shown = ", ".join(self.names[:_MAX_LABELS_SHOWN])
        return f"{counted(len(self.names), noun, plural)}: {shown}{more}"

    def table(self, predictions: pl.Series, probabilities: Floats) -> pl.DataFrame:
        table = pl.DataFrame(
            probabilities, [f"probability_{name}" for name in self.names], orient="row"
        )
        return table.insert_column(0, predictions.alias("prediction"))

    def code_of(self, label: object, *, by_value: bool = True) -> int:
        """Return a label's code. ``by_value`` finds the class 0.5 for 0.50."""
        key = _key(str(label), self.case_matters)
        code = self._codes.get(str(label), self._codes.get(key, UNKNOWN))
        return self._codes_by_value.get(key[1], code) if by_value and code == UNKNOWN else code

    def name_of(self, label: object, named_by: str) -> str:
        """Return the model's spelling of a label that an option names."""
        text = str(label).encode(errors="backslashreplace").decode()  # Polars takes no surrogates
        code = int(self.encode(pl.Series([text]), {}, by_value=True)[0])
        if code < 0:
            raise InputError(
                f"{named_by}: there is no label {label!r}, only {format_names(self.names)}."
            )
        return self.names[code]

    def names_of(self, codes: Integers) -> pl.Series:
        return pl.Series(self.names).gather(codes)

    def map_labels(self, column: pl.Series, label_map: Mapping[str, str]) -> pl.Series:
        """Apply the label map of training, and then the other entries of ``label_map``."""
        return map_labels(map_labels(column, self.label_map), self._new_entries(label_map))

    def check_label_map(self, label_map: Mapping[str, str], found: Collection[str]) -> None:
        """As `check_label_map`, for new data. The entries that training had need not match."""
        mapped = map_labels(pl.Series(list(found), dtype=pl.String), self.label_map)
        check_label_map(self._new_entries(label_map), mapped.drop_nulls().to_list())

    def including(self, name: str) -> "Labels":
        """Return these labels and a new one."""
        names = tuple(sorted([*self.names, name], key=lambda n: _key(n, self.case_matters)))
        return replace(
            self, names=names, type="string" if self.type == "string" else _type_of(names)
        )

    def encode(
        self, column: pl.Series, label_map: Mapping[str, str], *, by_value: bool = False
    ) -> Integers:
        """Return each row's code. Floats have no spelling, so they are always found by value."""
        by_value |= column.dtype.is_float()
        names = self.map_labels(column, label_map)
        distinct = names.drop_nulls().unique()
        codes = {name: self.code_of(name, by_value=by_value) for name in distinct}
        return names.replace_strict(codes, default=MISSING, return_dtype=pl.Int64).to_numpy()

    def check_unknown(self, counts: Mapping[str, int], rows: int, source: str) -> None:
        """Refuse labels that training never saw, unless they are plainly a rare, new class."""
        bare = {_strip_punctuation(name): name for name in self.names if _strip_punctuation(name)}
        near_matches = {
            label: bare[_strip_punctuation(label)]
            for label in counts
            if _strip_punctuation(label) in bare
        }
        found = f"{source} has labels that the model never saw: {format_names(list(counts))}."
        if (
            not near_matches
            and len(self.names) > 2
            and sum(counts.values()) < _MAX_UNSEEN_FRACTION * rows
        ):
            _log.warning("%s Their rows (%d) count as mistakes.", found, sum(counts.values()))
            return
        joins = {}
        for label in list(counts)[:_MAX_PLAUSIBLE_CLASSES]:
            close = difflib.get_close_matches(label, self.names, 1)
            name = near_matches.get(label) or (close[0] if close else "LABEL")
            joins[label] = name
        raise InputError(
            f"{found} The model's are {format_names(list(self.names))}. Join them with "
            f"{option('map_label', joins)}, or leave those rows out with "
            f"{option('map_label', dict.fromkeys(joins))}."
        )

    def _new_entries(self, label_map: Mapping[str, str]) -> dict[str, str]:
        """Return the entries of a label map that training did not have."""
        return {old: new for old, new in label_map.items() if self.label_map.get(old) != new}

    @cached_property
    def _codes(self) -> dict[Key | str, int]:
        """The code of each class, by its exact name and by its key."""
        return {
            key: code
            for code, name in enumerate(self.names)
            for key in (name, _key(name, self.case_matters))
        }

    @cached_property
    def _codes_by_value(self) -> dict[Decimal | str, int]:
        """The code of each class by its value. It is empty if two share one, as 1.1 and 1.10 do."""
        codes = {_key(name, self.case_matters)[1]: code for code, name in enumerate(self.names)}
        return codes if len(codes) == len(self.names) else {}


def find_labels(column: pl.Series, label_map: Mapping[str, str], *, typed: bool) -> Labels:
    """Find the classes of a training column. It is ``typed`` if its strings are meant as such.

    >>> labels = find_labels(pl.Series("y", ["+1", "-1.0", "-1", "-1", None]), {}, typed=False)
    >>> labels.names, labels.values
    (('-1', '+1'), array([-1,  1]))
    """
    target = f"The target {column.name!r}"
    names = map_labels(column, label_map).drop_nulls()
    counts = names.alias("name").value_counts().sort("count", "name", descending=[True, False])
    if not len(counts):
        raise InputError(f"{target} is empty in every row.")
    if len(counts) > MAX_CLASSES or look_like_ids(len(counts), len(names)):
        raise too_many_classes(target, len(counts), len(names))
    if label_map:
        check_label_map(label_map, column.cast(pl.String).drop_nulls().unique().to_list())

    spellings = counts["name"].to_list()
    case_matters = _case_matters(spellings)
    commonest: dict[Key, str] = {}
    by_value: dict[Decimal | str, str] = {}
    for spelling in spellings:
        key = _key(spelling, case_matters)
        if (name := commonest.setdefault(key, spelling)) != spelling:
            advice = f". To keep them apart, rename each with {option('map_label')}"
            _log.warning("The label %r is read as %r%s", spelling, name, "" if key[0] else advice)
        elif (name := by_value.setdefault(key[1], spelling)) != spelling:
            join = option("map_label", {spelling: name})
            _log.warning("%r and %r are two labels. If they are one, give %s", spelling, name, join)
    for name in commonest.values():
        if name in MISSING_STRINGS and name not in label_map.values():
            _log.warning(
                "%r is taken for a label. If it means that a row has none, give %s",
                name,
                option("map_label", {name: None}),
            )
        if (
            name.endswith(".")
            and (bare := commonest.get(_key(name[:-1], case_matters), name)) != name
        ):
            raise InputError(
                f"{target} has both {bare!r} and {name!r}. If they are one label, give "
                f"{option('map_label', {name: bare})}; if not, map one of them to another name."
            )
    if len(commonest) < 2:
        raise one_class(target, spellings[0])
    ordered = tuple(commonest[key] for key in sorted(commonest))
    kind = "string" if typed and column.dtype == pl.String else _type_of(ordered)
    return Labels(ordered, kind, case_matters, dict(label_map))


def first_label(column: pl.Series, label_map: Mapping[str, str], *, typed: bool) -> Labels:
    """Start the classes of a stream with its first label."""
    names = map_labels(column, label_map).drop_nulls()
    if not len(names):
        raise InputError(f"The target {column.name!r} is empty in the first rows.")
    kind = "string" if typed and column.dtype == pl.String else _type_of(names[:1].to_list())
    return Labels((names[0],), kind, False, dict(label_map))


def look_like_ids(distinct: int, rows: int) -> bool:
    return distinct > max(_MAX_PLAUSIBLE_CLASSES, 0.9 * rows)


def warn_of_unlabelled(count: int, source: str) -> None:
    if count:
        _log.warning("%s: rows left out because they have no label: %d", source, count)


def _key(spelling: str, case_matters: bool = False, *, width_matters: bool = False) -> Key:
    if not width_matters:
        spelling = _OTHER_WIDTH.sub(lambda run: unicodedata.normalize("NFKC", run[0]), spelling)
    words = " ".join(unicodedata.normalize("NFC", spelling).split())
    if _NUMBER.fullmatch(words.lower()):
        number = Decimal(words)
        is_whole = number == number.to_integral_value()
        return False, number, 0 if is_whole else -int(number.as_tuple().exponent)
    return True, words if case_matters else words.casefold(), 0


def _strip_punctuation(spelling: str) -> str:
    return re.sub(r"^\W+(?=[^\W\d])|\W+$", "", spelling).casefold()


def map_labels(column: pl.Series, label_map: Mapping[str, str]) -> pl.Series:
    """Return the labels as strings. An exact spelling wins, and an empty new one means none."""
    names = column.cast(pl.String)
    if not label_map:
        return names
    alike = {_key(old): new for old, new in label_map.items()}
    distinct = names.drop_nulls().unique()
    new = {old: label_map.get(old, alike.get(_key(old), old)) or None for old in distinct}
    return names.replace_strict(new, default=None, return_dtype=pl.String)


def check_label_map(label_map: Mapping[str, str], found: Collection[str]) -> None:
    """Refuse an entry of ``map_label`` that matches none of the labels ``found`` in a source."""
    keys = set(map(_key, found))
    if unused := [old for old in label_map if _key(old) not in keys]:
        raise InputError(
            f"{option('map_label')}: no row has the label {unused[0]!r}, only "
            f"{format_names(sorted(set(found)))}."
        )


def _case_matters(spellings: Collection[str]) -> bool:
    letters = {name for name in spellings if len(name) == 1}
    in_both_cases = sum(name.islower() and name.upper() in letters for name in letters)
    is_all_that_differs = len(set(map(_key, spellings))) == 1 and len(spellings) > 2  # AA, Aa, aa
    return in_both_cases >= _MIN_CASE_PAIRS or is_all_that_differs


def _type_of(names: Collection[str]) -> LabelType:
    if all(re.fullmatch(r"[-+]?[0-9]{1,18}", name) for name in names):
        return "integer"
    if all(_NUMBER.fullmatch(name.lower()) and len(name) < 19 for name in names):
        return "float" if len(set(map(Decimal, names))) == len(names) else "string"
    return "boolean" if {name.lower() for name in names} <= {"true", "false"} else "string"
