"""The one rule that gives a column its type, whether it is an input or the target.

A cell is missing, a number (perhaps with the column's unit), or a word. A column holds numbers if
its only words are

- *levels*: a few words that recur, such as ``undisclosed``, among many different numbers; or
- *strays*: up to two cells, or 1% of them. These are mistakes, which the cast refuses by line.

Any other column holds strings, and so does an input of integers that a float cannot hold exactly.
"""

import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.core.types import Floats
from widemargin.io.bare_numbers import MAX_EXACT_INTEGER, BareNumbers
from widemargin.io.columns import (
    describe_mixed_units,
    has_percent_sign,
    median_magnitude,
    to_strings,
)
from widemargin.io.dates import (
    are_months_with_years,
    check_centuries,
    check_sorts_by_time,
    infer_day_first,
)
from widemargin.io.numerals import (
    BEGINS_AS_NUMBER,
    MISSING_STRINGS,
    ParsedNumbers,
    format_numbers,
    looks_like_number,
)
from widemargin.io.schema import Column, ColumnType, DecimalMark, Percent
from widemargin.io.table import Cells
from widemargin.io.units import (
    MYRIADS,
    amounts_of,
    find_currency_sign,
    find_unit,
    is_currency,
    is_duration,
    may_be_omitted,
    units_of,
)
from widemargin.preprocessing.column_kinds import are_class_codes
from widemargin.preprocessing.stacking import columns_with, evenly_spaced

_log = logging.getLogger(__name__)

_MAX_SPELLINGS = 10_000
_MAX_LEVELS = 10
_MIN_LEVEL_ROWS = 3
_FEW_NUMBERS = 10
_FEW_WHOLE_LABELS = 20
_SAMPLE_CELLS = 1000
_NEARLY_ALL = 0.95
_NUMERAL = rf"{BEGINS_AS_NUMBER}|(?i)^[-+]?inf"
_BOOLEAN_CELLS = {"true", "false", *map(str.lower, MISSING_STRINGS)}
_DECORATION = rf"[\p{{Sc}}%({MYRIADS}]|.-$"
_LABEL_LIKE_MARKERS = ("none", "nil", "-", "--")


def infer_bare_inputs(bare: BareNumbers, decimal: DecimalMark) -> dict[str, Column]:
    """Type all the input columns of bare numbers."""
    return {
        name: Column(name, "number", percent=_unsigned_percent(median), magnitudes=magnitudes)
        for names, values in bare.matrices(decimal)
        for name, (magnitudes, median) in zip(names, _magnitudes(values), strict=True)
    }


def infer_word_inputs(columns: Iterable[pl.Series]) -> dict[str, Column]:
    """Type those of some input columns in which no cell is anything like a number."""
    strings = {column.name: column for column in columns if column.dtype in (pl.String, pl.Boolean)}
    for name in columns_with(lambda cells: cells.cast(pl.String).str.contains(_NUMERAL), strings):
        del strings[name]
    return {
        name: Column(name, "string", is_boolean=_is_boolean(column.cast(pl.String)))
        for name, column in strings.items()
    }


def parse_if_numeric(
    values: pl.Series, given_type: ColumnType | None = None, *, is_target: bool = False
) -> ParsedNumbers | None:
    """Parse a column of strings as numbers, unless its type or a quick look rules that out.

    Only an input that is typed as numbers may mix currency signs.
    """
    if values.dtype != pl.String or given_type not in (None, "number"):
        return None
    parsed = ParsedNumbers(values)
    if parsed.is_plain:
        return parsed if given_type or parsed.strings.count() else None
    strings = parsed.strings.drop_nulls()
    is_numeral = strings.str.contains(BEGINS_AS_NUMBER)
    numerals = strings.filter(is_numeral)
    if not given_type and 2 * len(numerals) <= len(strings):
        n_words = _sample(strings.filter(~is_numeral)).n_unique() if len(numerals) else 0
        if n_words > 2 * _MAX_LEVELS or n_words >= numerals.n_unique():
            return None

    is_bare = parsed.best_values(".").filter(parsed.strings.is_not_null()).is_not_null()
    unit = find_unit(_sample(strings.filter(is_numeral & ~is_bare)))
    unit = unit or ("" if given_type and not is_target else find_currency_sign(_sample(numerals)))
    if not unit:
        return parsed
    with_unit = ParsedNumbers(values, unit)
    n_bare = int((parsed.best_values(".") != 0).sum())
    is_usual = n_bare == 0 or (may_be_omitted(unit) and 2 * n_bare < len(numerals))
    # A few values such as "36 months" are learnt as well as categories.
    is_measure = is_duration(unit) or given_type or _are_many(with_unit.best_values("."))
    return with_unit if is_currency(unit) or (is_usual and is_measure) else parsed


def infer_input(
    values: pl.Series,
    parsed: ParsedNumbers | None,
    given_type: ColumnType | None,
    decimal: DecimalMark,
    cells: Cells,
) -> Column:
    """Type an input column. ``parsed`` is what `parse_if_numeric` returned for it."""
    if given_type is None and _are_long_codes(parsed or values):
        return Column(values.name, "string")
    if parsed is not None:
        levels = {} if parsed.is_plain else _find_levels(parsed, decimal, given_type)
        if given_type or parsed.is_plain or _has_only_strays(parsed, decimal, levels):
            return _number_column(parsed, decimal, given_type, levels)
        _warn_of_words(parsed, decimal, cells)
    elif given_type == "number" or (given_type is None and values.dtype.is_numeric()):
        return _number_column(values, decimal, given_type)

    column = Column(values.name, "string", type=given_type)
    if given_type == "date" or column.is_date:
        dates = to_strings(values, column)
        day_first = column.is_day_first if column.is_date else infer_day_first(dates, cells)
        check_centuries(dates, day_first, cells)
        return replace(column, type="date-dmy" if day_first else "date-mdy")
    strings = values if values.dtype == pl.String else to_strings(values, column)
    return replace(column, spellings=_unusual_spellings(strings), is_boolean=_is_boolean(strings))


def infer_target(
    values: pl.Series,
    parsed: ParsedNumbers | None,
    given_type: ColumnType | None,
    decimal: DecimalMark,
    mapped: Collection[str],
    cells: Cells,
    *,
    is_typed: bool,
) -> Column:
    """Type the target. Words that are ``mapped`` to other labels, or to none, do not count.

    Many different numbers are typed as an input's are, and get the type "number". A few are labels,
    as are codes, so they are kept as written unless all are bare numbers.
    """
    if parsed is None:
        if not values.dtype.is_numeric():
            return Column(values.name, "string")
        is_amount = _are_many(_sample(values))
        return Column(values.name, "number", magnitudes=_range(values) if is_amount else None)
    words = tuple(sorted({label.lower() for label in mapped if not looks_like_number(label)}))
    if words:
        parsed = ParsedNumbers(values, parsed.unit, words)
    numbers = parsed.values(decimal).drop_nulls()
    is_whole = (numbers == numbers.round()).all()
    levels = _find_levels(parsed, decimal)
    has_only_strays = _has_only_strays(parsed, decimal, levels)
    if given_type is None:
        if not has_only_strays:
            _check_units(parsed, decimal, cells)
        # Consecutive numbers may be classes beside a word, and a frame's strings may be codes.
        is_consecutive = (numbers.unique().sort().diff() == 1).all() if levels else False
        are_codes = is_typed and is_whole and parsed.is_plain and len(numbers) == values.count()
        is_regression = (
            _are_many(numbers, _FEW_WHOLE_LABELS if is_whole else _FEW_NUMBERS)
            and not (is_consecutive or are_codes or are_class_codes(numbers))
            and has_only_strays
            and not parsed.strings.str.starts_with("(").all()
        )
    else:
        is_regression = given_type == "number"
    if is_regression:
        return _number_column(parsed, decimal, "number", words)

    is_bare = 0 < len(numbers) == parsed.strings.count() and (
        parsed.is_plain or not (parsed.unit or parsed.strings.str.contains(_DECORATION).any())
    )
    if is_bare and len(numbers) < values.count():  # "none" is a class if it is no stray
        n_label_like = values.str.to_lowercase().is_in(_LABEL_LIKE_MARKERS).sum()
        is_bare = n_label_like <= _max_strays(len(values), len(numbers))
    return Column(values.name, "number", words=words) if is_bare else Column(values.name, "string")


def infer_time(values: pl.Series, given_type: ColumnType | None, cells: Cells) -> Column:
    """Type the time column: it holds numbers if most of its cells are, and otherwise dates."""
    if given_type in ("date-dmy", "date-mdy"):
        return Column(values.name, "string", type=given_type)
    strings = format_numbers(values) if values.dtype.is_numeric() else values.cast(pl.String)
    is_date = given_type == "date" or (given_type is None and are_months_with_years(strings))
    if not is_date and given_type is None:
        check_sorts_by_time(strings, cells)
    if values.dtype.is_numeric() and not is_date:
        return Column(values.name, "number")
    parsed = None if is_date else parse_if_numeric(strings)
    if parsed and 2 * parsed.best_values(".").count() > strings.count():
        return Column(values.name, "number", unit=parsed.unit)
    day_first = infer_day_first(strings, cells)
    return Column(values.name, "string", type="date-dmy" if day_first else "date-mdy")


def holds_numbers(values: pl.Series, decimal: DecimalMark) -> bool:
    """Whether the rule makes numbers of a column of strings."""
    parsed = parse_if_numeric(values)
    return parsed is not None and _has_only_strays(parsed, decimal, _find_levels(parsed, decimal))


def _are_long_codes(column: pl.Series | ParsedNumbers) -> bool:
    """Whether a column holds integers that are too long for a float to tell apart."""
    if isinstance(column, ParsedNumbers):
        return (
            column.is_plain
            and (column.values(".").abs() > MAX_EXACT_INTEGER).any()
            and column.strings.str.contains("^-?[0-9]+$").all()
        )
    return column.dtype.is_integer() and (column.cast(pl.Float64).abs() > MAX_EXACT_INTEGER).any()


def _sample(values: pl.Series) -> pl.Series:
    return evenly_spaced(values, _SAMPLE_CELLS)


def _are_many(numbers: pl.Series, few: int = _FEW_NUMBERS) -> bool:
    """Whether there are too many different numbers to learn each as a category."""
    return numbers.drop_nulls().n_unique() > min(few, max(2, 0.8 * numbers.count()))


def _find_levels(
    parsed: ParsedNumbers, decimal: DecimalMark, given_type: ColumnType | None = None
) -> dict[str, int]:
    """Return the number of cells of each level, in lower case."""
    few = 1 if given_type == "number" else _FEW_NUMBERS
    is_word = parsed.is_word(decimal)
    if not is_word.any() or not _are_many(parsed.best_values(decimal), few):
        return {}
    words = parsed.strings.filter(is_word).str.to_lowercase()
    counts = words.alias("word").value_counts().filter(pl.col("count") >= _MIN_LEVEL_ROWS)
    return dict(sorted(counts.rows())) if len(counts) <= _MAX_LEVELS else {}


def _max_strays(n_cells: int, n_numbers: int) -> int:
    return min(max(2, n_cells // 100), (n_numbers - 1) // 2)


def _has_only_strays(parsed: ParsedNumbers, decimal: DecimalMark, levels: dict[str, int]) -> bool:
    n_others = int(parsed.is_word(decimal).sum()) - sum(levels.values())
    return n_others <= _max_strays(len(parsed.strings), parsed.best_values(decimal).count())


def _check_units(target: ParsedNumbers, decimal: DecimalMark, cells: Cells) -> None:
    """Refuse a target that is nearly all numbers, too many to be labels, in differing units."""
    strings = _sample(target.strings.drop_nulls())
    amounts = amounts_of(strings)
    if len(amounts) < _NEARLY_ALL * len(strings) or amounts.n_unique() <= _FEW_WHOLE_LABELS:
        return
    has_other_unit = target.is_word(decimal) & units_of(target.strings).is_not_null()
    for row in has_other_unit.arg_true().head(1):
        cause = describe_mixed_units(strings.name, target.strings[row])
        raise InputError(f"{cells.place(row)}: {cause}")


def _warn_of_words(parsed: ParsedNumbers, decimal: DecimalMark, cells: Cells) -> None:
    """Warn of a column of strings that looks more like one of numbers."""
    numbers = parsed.best_values(decimal).drop_nulls()
    rows = parsed.is_word(decimal).arg_true()
    words = parsed.strings.gather(rows)
    units = units_of(_sample(words))
    if not units.has_nulls() and units.n_unique() < _MAX_LEVELS < words.n_unique():
        cause = f"the unit of {words[0][:40]!r} is not that of every row"
    elif len(numbers) > len(words) or (numbers.n_unique() > 2 * words.n_unique()):
        cause = f"{words[0][:40]!r} is not a number (cells like it: {len(words)})"
    else:
        return
    _log.warning(
        "%s: %s, so the column %r is not read as numbers. "
        "Write its cells alike, or if that is right, give %s",
        cells.place(rows[0]),
        cause,
        words.name,
        option("types", {words.name: "category"}),
    )


def _number_column(
    column: pl.Series | ParsedNumbers,
    decimal: DecimalMark,
    given_type: ColumnType | None,
    levels: Collection[str] = (),
) -> Column:
    if isinstance(column, ParsedNumbers):
        numbers = column.best_values(decimal)
    else:
        numbers = column.cast(pl.Float64)
    return Column(
        numbers.name,
        "number",
        type=given_type,
        percent=_infer_percent(column, numbers),
        unit=column.unit if isinstance(column, ParsedNumbers) else "",
        words=tuple(levels),
        magnitudes=_range(numbers),
    )


def _range(numbers: pl.Series) -> tuple[float, float] | None:
    ((magnitudes, _),) = _magnitudes(numbers.cast(pl.Float64).to_numpy()[None])
    return magnitudes


def _magnitudes(numbers: Floats) -> Iterator[tuple[tuple[float, float] | None, float | None]]:
    """Yield the range and the median of the absolute values of each row, if finite and not zero."""
    sizes = np.abs(numbers)
    sizes[(sizes == 0) | (sizes == np.inf)] = np.nan
    sizes.sort(axis=1)
    counts = np.count_nonzero(sizes > 0, axis=1)
    ranks = np.column_stack([np.zeros_like(counts), (counts - 1) // 2, counts // 2, counts - 1])
    for low, below, above, high in np.take_along_axis(sizes, ranks, axis=1).tolist():
        yield ((low, high), (below + above) / 2) if low > 0 else (None, None)


def _infer_percent(column: pl.Series | ParsedNumbers, numbers: pl.Series) -> Percent:
    """Tell what a per cent sign means in a column from the size of the numbers that have none."""
    signs = has_percent_sign(column)
    unsigned = numbers if signs is None else numbers.filter(~signs)
    magnitude = median_magnitude(unsigned.fill_nan(None))
    return "signed" if magnitude is None and signs is not None else _unsigned_percent(magnitude)


def _unsigned_percent(median: float | None) -> Percent:
    return "percentage" if median is not None and median > 1 else "fraction"


def _is_boolean(strings: pl.Series) -> bool:
    first = str(strings.first(ignore_nulls=True) or "")
    if first.lower() not in _BOOLEAN_CELLS:  # which settles most columns
        return False
    found = {cell.lower() for cell in strings.unique().to_list() if cell}
    return found <= _BOOLEAN_CELLS and not found.isdisjoint(("true", "false"))


def _unusual_spellings(strings: pl.Series) -> tuple[str, ...]:
    """Return the strings that a round trip through a float would change, one for each number."""
    numerals = strings.filter(strings.cast(pl.Float64, strict=False).is_finite())
    numerals = numerals.unique(maintain_order=True)
    usual = format_numbers(numerals.cast(pl.Float64))
    is_unusual = ~usual.is_in(numerals.implode()) & usual.is_first_distinct()
    return tuple(numerals.filter(is_unusual).head(_MAX_SPELLINGS))
