"""Read the columns of the user's table as `predict` reads cells, whatever their SQL types."""

from collections.abc import Iterable

from widemargin.exporters.sql.dialects import Dialect
from widemargin.exporters.sql.spellings import Spellings, find_spellings
from widemargin.exporters.sql.syntax import Lines, case, inline, named, number
from widemargin.io.columns import MAX_FRACTION, NO_WORD
from widemargin.io.numerals import MISSING_NUMBERS, MISSING_STRINGS
from widemargin.io.schema import Column, Schema
from widemargin.io.units import is_duration, unit_parts
from widemargin.preprocessing.categorical import CategoricalTerms

SOURCE = "src"
"""The table's alias. SQLite would take a bare quoted name that is no column's for a string."""


class Inputs:
    """Collects the columns of the first subquery, as terms ask for them."""

    def __init__(self, schema: Schema, dialect: Dialect) -> None:
        self.columns: list[Lines] = []
        self._schema = schema
        self._dialect = dialect
        self._is_in = dialect.is_in
        self._aliases: dict[str, str] = {}
        self._levels: dict[str, list[list[str]]] = {}
        self._missing_numbers = dialect.strings(MISSING_NUMBERS)
        self._missing_strings = dialect.strings(MISSING_STRINGS)

    def number(self, name: str) -> str:
        """Return the alias of a float, which is NULL where it is missing."""
        if name not in self._aliases:
            (column,) = self._schema.select([name])
            self._add(name, self._date(column) if column.is_date else self._number(column))
        return self._aliases[name]

    def level_tests(self, category: CategoricalTerms, groups: list[list[int]]) -> list[str]:
        """Return for each group of a column's levels the condition that a row has one of them."""
        (name,) = category.names
        if name not in self._levels:
            self._levels[name] = self._read_levels(category)
        value, literals = self._aliases[name], self._levels[name]
        tests = []
        for levels in groups:
            own = [literal for level in levels for literal in literals[level]]
            is_missing = [f"{value} IS NULL" for level in levels if not category.levels[level]]
            tests.append(" OR ".join([self._is_in(value, own), *is_missing] if own else is_missing))
        return [test or "1 = 0" for test in tests]  # of a level that matches as another does

    def _read_levels(self, category: CategoricalTerms) -> list[list[str]]:
        """Add a category's column, and return the literals that mean each level."""
        (name,) = category.names
        (column,) = self._schema.select([name])
        if name != column.name:
            self._add(name, self._word(column))
            return [self._words([level] if level else []) for level in category.levels]
        if column.dtype == "number" or column.is_date:
            self.number(name)
            return [[number(float(level))] if level else [] for level in category.levels]
        spellings = find_spellings(category, column, translates=self._dialect.translates)
        self._add(name, self._category(column, spellings))
        return [self._dialect.strings(own) for own in spellings.of_level]

    def _add(self, name: str, expression: Lines) -> None:
        self._aliases[name] = self._dialect.alias(f"x{len(self._aliases) + 1}", name)
        self.columns.append(named(expression, self._aliases[name]))

    def _cell(self, column: Column) -> str:
        return f"{SOURCE}.{self._dialect.identifier(column.name)}"

    def _text(self, column: Column) -> str:
        return f"TRIM({self._dialect.as_text(self._cell(column))})"

    def _number(self, column: Column) -> Lines:
        dialect = self._dialect
        value, word = self._cell(column), f"LOWER({self._text(column)})"
        branches = [(self._is_in(word, self._missing_numbers + self._words(column.words)), "NULL")]
        if column.magnitudes == (1, 1):  # PostgreSQL casts a Boolean to text, but not to a float
            branches += [(f"{word} = 'true'", "1"), (f"{word} = 'false'", "0")]
            value = self._text(column)
        bare = word
        if column.unit and not is_duration(column.unit):
            for part in unit_parts(column.unit):
                bare = dialect.replace(bare, f"LOWER({dialect.string(part)})", "''")
            value = bare = f"TRIM({bare})"
        if column.percent == "signed":
            value = dialect.replace(bare, "'%'", "'e-2'")
        size = f"ABS({dialect.as_float(value)})"
        lost_sign = []
        if column.percent == "signed":
            # One such row stops the whole query, so any fraction within training's range passes.
            limit = max(MAX_FRACTION, column.magnitudes[1] / 100 if column.magnitudes else 0)
            is_beyond = f"{size} > {number(round(limit, 12))}"
            error = dialect.error("lacks its per cent sign: ", word)
            lost_sign = [(f"{value} = {bare} AND {is_beyond}", error)]
        is_large = column.magnitudes is not None and column.magnitudes[0] >= 1000
        if (self._schema.decimal == "," or is_large) and (
            is_text := dialect.is_text(self._cell(column))
        ):
            # `predict` takes the text 80.000 for eighty thousand, and a cast for eighty.
            has_thousands = f"{is_text} AND {bare} LIKE '_%.___' AND {bare} NOT LIKE '0.%'"
            has_thousands += f" AND {size} < 1000"
            branches.append((has_thousands, dialect.error("has a mark of thousands: ", word)))
        return case([*branches, *dialect.number_checks(value), *lost_sign], dialect.as_float(value))

    def _word(self, column: Column) -> Lines:
        word = f"LOWER({self._text(column)})"
        branches = [
            (self._is_in(word, self._words(column.words)), word),
            (f"{word} IS NULL OR {self._is_in(word, self._missing_numbers)}", "NULL"),
        ]
        return case(branches, self._dialect.string(NO_WORD))

    def _words(self, words: Iterable[str]) -> list[str]:
        """Return what LOWER may make of words in the usual cases, if it knows only ASCII."""
        cased = (form for word in words for form in (word, word.capitalize(), word.upper()))
        return self._dialect.strings(word.encode().lower().decode() for word in cased)

    def _date(self, column: Column) -> Lines:
        """Return a fractional year, rounded as in `io.dates`."""
        dialect = self._dialect
        text = self._text(column)
        year, month, day = (
            dialect.as_float(dialect.substring(text, *part)) for part in [(1, 4), (6, 2), (9, 2)]
        )
        error = dialect.error("not a date as YYYY-MM-DD: ", text)
        branches = [
            (self._is_in(text, self._missing_strings), "NULL"),
            (f"{text} NOT LIKE '____-__-__%'", error),
            (f"{month} NOT BETWEEN 1 AND 12 OR {day} NOT BETWEEN 1 AND 31", error),
        ]
        return case(
            branches, f"FLOOR(10000 * ({_fractional_year(year, month, day)}) + 0.5) / 10000"
        )

    def _category(self, column: Column, spellings: Spellings) -> Lines:
        text = self._text(column)
        folded = inline(self._dialect.fold(text, spellings.characters))
        return case([(self._is_in(text, self._missing_strings), "NULL")], f"NULLIF({folded}, '')")


def _fractional_year(year: str, month: str, day: str) -> str:
    """Return it by arithmetic on floats, since no two databases share their functions of dates.

    The day of the year is by the formula in chapter 7 of Meeus's Astronomical Algorithms.
    """
    by_4, by_100, by_400 = (f"{year} / {n} = FLOOR({year} / {n})" for n in (4, 100, 400))
    leap = inline(case([(by_400, "1"), (by_100, "0"), (by_4, "1")], "0"))
    days = f"FLOOR(275 * {month} / 9) - (2 - {leap}) * FLOOR(({month} + 9) / 12) + {day} - 31"
    return f"{year} + ({days}) / (365 + {leap})"
