"""What differs between databases. SQLGlot spells names, strings, types and functions."""

from collections.abc import Iterable, Mapping, Sequence

import sqlglot
from sqlglot import exp

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.exporters.sql.syntax import MAX_OPERANDS, Lines, case

_NOT_SQL = {"", "dax", "prql", "solr", "tableau"}
_MAX_STEM = 14  # characters of up to four bytes. PostgreSQL cuts a name at 63 bytes


class Dialect:
    """Any of SQLGlot's dialects. Arguments and results are SQL, unless they are users' text."""

    max_columns: int | None = None
    fence: tuple[str, ...] = ()
    """Ends a subquery, so that its columns are computed once, and not wherever they are used."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._generator = sqlglot.Dialect.get_or_raise(name).generator()

    def identifier(self, name: str) -> str:
        return self._write(exp.to_identifier(name, quoted=True))

    def alias(self, prefix: str, name: str) -> str:
        """Return a name that is distinct if ``prefix`` is, and recalls a user's name."""
        stem = "".join(letter if letter.isalnum() else "_" for letter in name)
        stem = stem[: 3 * _MAX_STEM if stem.isascii() else _MAX_STEM]
        return self._write(exp.to_identifier(f"{prefix}_{stem}"))

    def string(self, text: str) -> str:
        return self._write(exp.Literal.string(text))

    def strings(self, texts: Iterable[str]) -> list[str]:
        return [self.string(text) for text in dict.fromkeys(texts)]

    def is_in(self, value: str, literals: Sequence[str]) -> str:
        if len(literals) == 1:
            return f"{value} = {literals[0]}"
        return f"{value} IN ({', '.join(literals)})"

    def as_text(self, value: str) -> str:
        return self._write(exp.cast(exp.var(value), "TEXT"))

    def as_float(self, value: str) -> str:
        return self._write(exp.cast(exp.var(value), "DOUBLE"))

    def call(self, function: str, *arguments: str) -> str:
        """Return a call of a function, given its name in SQLGlot."""
        return self._write(exp.func(function, *map(exp.var, arguments)))

    def concat(self, parts: Sequence[str]) -> str:
        """Return strings joined, as a tree whose depth is logarithmic in their number."""
        if len(parts) == 1:
            return parts[0]
        left, right = (exp.var(self.concat(half)) for half in _halves(parts))
        return f"({self._write(exp.DPipe(this=left, expression=right))})"

    def greatest(self, values: Sequence[str]) -> str:
        if len(values) > MAX_OPERANDS:
            values = [self.greatest(half) for half in _halves(values)]
        return self.call("GREATEST", *values) if len(values) > 1 else values[0]

    def day_of_year(self, iso_date: str) -> str:
        date = exp.cast(exp.var(iso_date), "DATE")
        return self.as_float(self._write(exp.TimeToStr(this=date, format=exp.Literal.string("%j"))))

    def error(self, message: str, text: str) -> str:
        """Return a number whose evaluation stops the query, with a message and some text."""
        return self.as_float(self.concat([self.string(message), text]))

    def number_checks(self, value: str) -> list[tuple[str, str]]:
        """Return the branches of a CASE that refuse a value which a cast would misread."""
        return []

    def fold(self, text: str, characters: Mapping[str, str]) -> Lines:
        """Return text with some characters replaced, each by another or by nothing.

        The characters are at least capitals and spaces, which is all that every database can fold.
        """
        return [f"LOWER(REPLACE({text}, ' ', ''))"]

    def _write(self, expression: exp.Expr) -> str:
        return self._generator.generate(expression, copy=False)


class _WithTranslate(Dialect):
    def fold(self, text: str, characters: Mapping[str, str]) -> Lines:
        return [f"TRANSLATE({text}, {', '.join(_translation(self, characters, 'CHR'))})"]


class _DuckDB(_WithTranslate):
    def is_in(self, value: str, literals: Sequence[str]) -> str:
        if len(literals) <= 5:
            return super().is_in(value, literals)
        # With a longer IN, or with LIST_CONTAINS, the time grows as the square of the columns.
        return f"LIST_POSITION([{', '.join(literals)}], {value}) > 0"


class _Postgres(_WithTranslate):
    max_columns = 1664
    fence = ("OFFSET 0",)


class _SQLite(Dialect):
    max_columns = 2000
    fence = ("LIMIT -1 OFFSET 0",)

    def error(self, message: str, text: str) -> str:
        # No cast fails here, and RAISE is for triggers. A bad JSON path is quoted in its error.
        return f"JSON_EXTRACT('0', {self.string(message)} || {text})"

    def number_checks(self, value: str) -> list[tuple[str, str]]:
        # A cast reads '1,200' as 1. A comparison converts text only if all of it is a number.
        return [(f"{value} <> CAST({value} AS NUMERIC)", self.error("not a number: ", value))]

    def fold(self, text: str, characters: Mapping[str, str]) -> Lines:
        # LOWER knows only ASCII, and there is no TRANSLATE, so other text is read letter by letter.
        old, new = _translation(self, characters, "CHAR")
        position = f"NULLIF(INSTR({old}, SUBSTR(rest, 1, 1)), 0)"
        letter = f"COALESCE(SUBSTR({new}, {position}, 1), SUBSTR(rest, 1, 1))"
        by_letter = (
            f"(WITH RECURSIVE letters(done, rest) AS (SELECT '', {text} UNION ALL "
            f"SELECT done || {letter}, SUBSTR(rest, 2) FROM letters WHERE rest <> '') "
            "SELECT done FROM letters WHERE rest = '')"
        )
        (ascii_only,) = super().fold(text, characters)
        return case([(f"{text} GLOB '*[^ -~]*'", by_letter)], ascii_only)


def find_dialect(name: str) -> Dialect:
    """Return the dialect that a user named."""
    known = sorted({dialect.value for dialect in sqlglot.Dialects} - _NOT_SQL)
    if name not in known:
        raise InputError(f"{option('dialect')} takes one of {', '.join(known)}, not {name!r}.")
    return {"duckdb": _DuckDB, "postgres": _Postgres, "sqlite": _SQLite}.get(name, Dialect)(name)


def _translation(dialect: Dialect, characters: Mapping[str, str], chr_name: str) -> tuple[str, str]:
    """Return the arguments of TRANSLATE. Characters to remove come last, and are given by code."""
    replaced = {old: new for old, new in characters.items() if new}
    removed = [f"{chr_name}({ord(old)})" for old, new in characters.items() if not new]
    old = " || ".join([dialect.string("".join(replaced)), *removed])
    return old, dialect.string("".join(replaced.values()))


def _halves(items: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    return items[: len(items) // 2], items[len(items) // 2 :]
