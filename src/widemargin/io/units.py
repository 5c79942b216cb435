"""Numbers with a unit, such as ``4500 km`` or ``R$ 4500``, and durations and times of day."""

import re
from functools import cache
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    from regex import Pattern

HOURS_FIRST = "h:mm"
MINUTES_FIRST = "m:ss"
"""The units of a column of durations or times of day, by what it means by ``12:30``."""

_CODES = (
    "AED|ARS|AUD|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KES|KRW|MXN|"
    "MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
CURRENCY = rf"[A-Z]{{0,3}}\p{{Sc}}|(?:{_CODES})|(?:Rs|Rp|kr|Fr)\.?|zł|Kč|Ft|元|円|원"
_HAS_CURRENCY = rf"(?:^|\P{{L}})(?:{CURRENCY})(?:\P{{L}}|$)"

_AS_TEXT = "'|=\""  # a spreadsheet keeps '12 and ="12" as text
_PREFIX = rf"(?:{_AS_TEXT})?(?:{CURRENCY})|{_AS_TEXT}"
"""Only these may precede a number, since other letters there make it a code, as in ``A11``."""

MYRIADS = "万萬亿億"
EXPONENTS = {"[万萬]$": "e4", "[亿億]$": "e8"}
"""Chinese and Japanese write these as part of a number. Unlike k or m, they mean nothing else."""

_AMOUNT = rf"[-+−]?[.,]?\d(?:[\d.,'’\s]*\d)?[%{MYRIADS}]?"
_MEASURE = r"[\p{L}\p{Sc}°/][\p{L}°²³/.]{0,11}(?: [\p{L}/.]{1,6}){0,2}"
_WITH_UNIT = rf'^[-+]?(?<before>{_PREFIX})?\s?{_AMOUNT}\s?(?<after>{_MEASURE}|{CURRENCY}|/-|")?$'
_CODE_AS_TEXT = rf"^(?:{_AS_TEXT})(?:0\d|\d{{16}})"
_WIDTHS = {sign: f"[{pair}]" for pair in ("$＄", "¢￠", "£￡", "¥￥", "₩￦") for sign in pair}
_NOT_UNIT = r"(?i)^(xx+|st|nd|rd|th|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)\b"
_MULTIPLIER = re.compile(
    r"(?i)([kmb]|[mb]n|mio|mil|\w+illions?|thousands?|lakhs?|cr|[千万萬亿億].?)\b"
)

_DECIMALS = r"(?:[.,][0-9]+)?"
CLOCK = (
    r"(?i)^(?:(?<days>-?[0-9]+) days?,? \+?)?(?<minus>-)?(?<first>[0-9]+):"
    rf"(?<second>[0-5][0-9]{_DECIMALS})(?::(?<third>[0-5][0-9]{_DECIMALS}))?"
    r"(?:\s?(?<half>[ap])\.?m\.?)?$"
)
SECONDS_OF_PARTS = {
    "d(?:ays?)?": 86400,
    "h(?:ours?|rs?)?": 3600,
    "m(?:in(?:ute)?s?)?": 60,
    "s(?:ec(?:ond)?s?)?": 1,
}
SPELT_OUT = (
    "(?i)^P?[ ,T]*"
    + "".join(rf"(?:([0-9]+{_DECIMALS}) ?{part}[ ,T]*)?" for part in SECONDS_OF_PARTS)
    + "$"
)
_SEVERAL_PARTS = r"(?i)^PT|[0-9] ?[dhm][a-z]*[ ,T]*[0-9]"


def find_unit(strings: pl.Series) -> str:
    """Return the most frequent unit of some cells that are not bare numbers, or "".

    >>> find_unit(pl.Series(["3 km", "1,200 km", "5 m"])), find_unit(pl.Series(["A11", "A12"]))
    ('km', '')
    >>> find_unit(pl.Series(["9:30", "1h 5m"])), find_unit(pl.Series(["59:30", "1:02:03"]))
    ('h:mm', 'm:ss')
    """
    clocks = strings.filter(strings.str.contains(CLOCK))
    spelt_out = strings.filter(strings.str.contains(SPELT_OUT))
    n_spelt_out = len(spelt_out) if spelt_out.str.contains(_SEVERAL_PARTS).any() else 0
    if 2 * (len(clocks) + n_spelt_out) > len(strings):
        # Where some cells have hours, minutes and seconds, it is the hours that the others omit.
        parts = clocks.str.extract_groups(CLOCK).struct.unnest()
        is_mixed = 0 < parts["third"].count() < len(parts) and not parts["half"].count()
        has_fractions = parts["second"].str.contains("[.,]").any()
        return MINUTES_FIRST if is_mixed or has_fractions else HOURS_FIRST
    units = units_of(strings).drop_nulls()
    return units.mode().sort()[0] if len(units) else ""


def find_currency_sign(strings: pl.Series) -> str:
    """Return the most frequent currency sign, or ""."""
    signs = strings.str.extract(r"(\p{Sc})").drop_nulls()
    return signs.mode().sort()[0] if len(signs) else ""


def units_of(strings: pl.Series) -> pl.Series:
    """Return the unit of each cell that is a number with a unit, and null for the others.

    If a unit stands on both sides of the number, a space joins its two parts.

    >>> units_of(pl.Series(["$5/yr", "Rs. 5/-", "5 sq ft", "5", "321xx"])).to_list()
    ['$ /yr', 'Rs. /-', 'sq ft', None, None]
    """
    if strings.str.contains(_CODE_AS_TEXT).any():
        return strings.clear(len(strings))
    before, after = strings.str.extract_groups(_WITH_UNIT).struct.unnest()
    units = (before + " " + after).fill_null(before).fill_null(after)
    return units.set(after.str.contains(_NOT_UNIT).fill_null(False), None)


def has_unit(cell: str) -> bool:
    """Whether a cell is a number with a unit."""
    return units_of(pl.Series([cell]))[0] is not None


def amounts_of(strings: pl.Series) -> pl.Series:
    """Return the number, as written, of each cell that is one with or without a unit."""
    return strings.filter(strings.str.contains(_WITH_UNIT)).str.extract(_AMOUNT, 0)


def unit_parts(unit: str) -> list[str]:
    """Return the two parts of a unit that stands on both sides of a number, or else the unit."""
    before, _, after = unit.partition(" ")
    return [before, after] if after and compiled(_PREFIX).fullmatch(before) else [unit]


def may_be_omitted(unit: str) -> bool:
    """Whether a bare number among those with this unit is on their scale, as 950 by 12k is not."""
    return not (is_duration(unit) or _MULTIPLIER.match(unit_parts(unit)[-1]))


def is_duration(unit: str) -> bool:
    return unit in (HOURS_FIRST, MINUTES_FIRST)


def is_currency(unit: str) -> bool:
    return bool(pl.Series([unit]).str.contains(f"^(?:{CURRENCY})$")[0])


def is_money(numerals: pl.Series, unit: str) -> bool:
    """Whether a column of numbers has a currency, and no multiplier such as that of ``$1.250M``."""
    return may_be_omitted(unit) and numerals.str.contains(_HAS_CURRENCY).any()


def strip_unit(strings: pl.Series, unit: str) -> pl.Series:
    """Remove a unit, and make null an amount that has the sign of another currency."""
    foreign, own = unit_patterns(unit)
    strings = strings.set(strings.str.contains(foreign).fill_null(False), None)
    return strings.str.replace_all(own, "${1}")


@cache
def unit_patterns(unit: str) -> tuple[str, str]:
    """Return patterns for the sign of another currency, and for the unit after any plus or minus.

    A word such as "days" may be in the singular or the plural, and in any letter case. A currency
    sign may be of either width.
    """
    parts = (
        f"(?i:{_escape(part.removesuffix('s'))}s?)" if len(part) > 2 else _escape(part)
        for part in dict.fromkeys([unit, *unit_parts(unit)])
    )
    own = f"(?:{'|'.join(parts)})"
    return rf"[\p{{Sc}}--[{_escape(unit)}]]", rf"^([-+]?){own}\s?|\s?{own}$"


def _escape(text: str) -> str:
    return "".join(_WIDTHS.get(character) or re.escape(character) for character in text)


@cache
def compiled(pattern: str) -> "Pattern[str]":
    """Return a pattern that is written for Polars, compiled for use without it."""
    import regex  # few values need it

    return regex.compile(pattern, regex.VERSION1)


def durations_to_seconds(strings: pl.Series, unit: str) -> pl.Series:
    """Return durations as seconds, and times of day as seconds since midnight. Others are null.

    >>> cells = pl.Series(["1:30", "1 day, 0:00:05", "12:01 AM", "2h 1s"])
    >>> durations_to_seconds(cells, HOURS_FIRST).to_list()
    [5400.0, 86405.0, 60.0, 7201.0]
    """

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64)

    half = pl.col("half").str.to_lowercase()
    first = number("first")
    hours = pl.when(half.is_null()).then(first).otherwise(first % 12 + 12 * (half == "p"))
    seconds = 3600 * hours + 60 * number("second") + number("third").fill_null(0)
    if unit == MINUTES_FIRST:
        lacks_hours = pl.col("third").is_null() & half.is_null()
        seconds = pl.when(lacks_hours).then(seconds / 60).otherwise(seconds)
    seconds = pl.when(pl.col("minus").is_null()).then(seconds).otherwise(-seconds)
    seconds += 86400 * number("days").fill_null(0)
    clocks = strings.str.extract_groups(CLOCK).struct.unnest().select(seconds).to_series()

    parts = [size * number(str(group)) for group, size in enumerate(SECONDS_OF_PARTS.values(), 1)]
    total = pl.when(pl.coalesce(parts).is_not_null()).then(pl.sum_horizontal(parts))
    spelt_out = strings.str.extract_groups(SPELT_OUT).struct.unnest().select(total).to_series()
    return clocks.fill_null(spelt_out).alias(strings.name)
