"""What differs between databases. SQLGlot spells names, strings, types and functions."""

from collections.abc import Iterable, Mapping, Sequence

import sqlglot
from sqlglot import exp

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.exporters.sql.syntax import MAX_OPERANDS, Lines, case

_NOT_SQL = {"", "dax", "prql", "solr", "tableau"}
_MAX_STEM = 14  # characters of up to four bytes. PostgreSQL cuts a name at 63 bytes
# Where SQLGlot's TEXT is a type that a cast cannot give, or one that lacks most of Unicode.
_TEXT_TYPES = {
    "druid": "VARCHAR",
    "oracle": "VARCHAR2(4000)",
    "teradata": "VARCHAR(4000)",
    "tsql": "NVARCHAR(MAX)",
}


class Dialect:
    """Any of SQLGlot's dialects. Arguments and results are SQL, unless they are users' text."""

    max_columns: int | None = None
    fence: tuple[str, ...] = ()
    """Ends a subquery, so that its columns are computed once, and not wherever they are used."""
    translates = False
    """Whether `fold` replaces the characters that it is given."""
    greatest_name = "GREATEST"
    replace_name = "REPLACE"

    def __init__(self, name: str) -> None:
        self.name = name
        self._generator = sqlglot.Dialect.get_or_raise(name).generator()

    def identifier(self, name: str) -> str:
        return self._write(exp.to_identifier(name, quoted=True))

    def alias(self, prefix: str, name: str) -> str:
        """Return a name that is distinct if ``prefix`` is, and recalls a user's name."""
        stem = "".join(letter if letter.isalnum() else "_" for letter in name)
        stem = stem[: 3 * _MAX_STEM if stem.isascii() else _MAX_STEM]
        # Many databases take only ASCII in a name without quotes.
        return self._write(exp.to_identifier(f"{prefix}_{stem}", quoted=not stem.isascii()))

    def string(self, text: str) -> str:
        return self._write(exp.Literal.string(text))

    def strings(self, texts: Iterable[str]) -> list[str]:
        return [self.string(text) for text in dict.fromkeys(texts)]

    def is_in(self, value: str, literals: Sequence[str]) -> str:
        if len(literals) == 1:
            return f"{value} = {literals[0]}"
        return f"{value} IN ({', '.join(literals)})"

    def as_text(self, value: str) -> str:
        if text_type := _TEXT_TYPES.get(self.name):
            return f"CAST({value} AS {text_type})"
        return self._write(exp.cast(exp.var(value), "TEXT"))

    def as_float(self, value: str) -> str:
        return self._write(exp.cast(exp.var(value), "DOUBLE"))

    def is_text(self, value: str) -> str | None:
        """Return the condition that a value is stored as text, if the database can tell."""
        return None

    def substring(self, text: str, start: int, length: int) -> str:
        return self._write(exp.func("SUBSTRING", *map(exp.var, [text, str(start), str(length)])))

    def replace(self, text: str, old: str, new: str) -> str:
        return f"{self.replace_name}({text}, {old}, {new})"

    def concat(self, parts: Sequence[str]) -> str:
        """Return strings joined, as a tree whose depth is logarithmic in their number."""
        if len(parts) == 1:
            return parts[0]
        left, right = (exp.var(self.concat(half)) for half in _halves(parts))
        return f"({self._write(exp.DPipe(this=left, expression=right))})"

    def greatest(self, values: Sequence[str]) -> str:
        """Return the greatest of values that are never NULL."""
        if len(values) > MAX_OPERANDS:
            values = [self.greatest(half) for half in _halves(values)]
        return f"{self.greatest_name}({', '.join(values)})" if len(values) > 1 else values[0]

    def error(self, message: str, text: str) -> str:
        """Return a number whose evaluation stops the query, with a message and some text."""
        return self.as_float(self.concat([self.string(message), text]))

    def number_checks(self, value: str) -> list[tuple[str, str]]:
        """Return the branches of a CASE that refuse a value which a cast would misread."""
        return []

    def fold(self, text: str, characters: Mapping[str, str]) -> Lines:
        """Return text with some characters replaced, each by another or by nothing.

        Unless the dialect `translates`, the text is only put in lower case and without spaces.
        """
        without_spaces = self.replace(text, "' '", "''")
        return [f"LOWER({without_spaces})"]

    def _write(self, expression: exp.Expr) -> str:
        return self._generator.generate(expression, copy=False)


class _Teradata(Dialect):
    replace_name = "OREPLACE"


class _TransactSQL(Dialect):
    def string(self, text: str) -> str:
        # Without N, a character that the database's code page lacks would become "?".
        return "N" * (not text.isascii()) + super().string(text)


class _WithTranslate(Dialect):
    translates = True

    def fold(self, text: str, characters: Mapping[str, str]) -> Lines:
        return [f"TRANSLATE({text}, {', '.join(_translation(self, characters, 'CHR'))})"]


class _DuckDB(_WithTranslate):
    def is_in(self, value: str, literals: Sequence[str]) -> str:
        if len(literals) <= 5:
            return super().is_in(value, literals)
        # With a longer IN, or with LIST_CONTAINS, the time grows as the square of the columns.
        return f"LIST_POSITION([{', '.join(literals)}], {value}) > 0"

    def is_text(self, value: str) -> str:
        return f"TYPEOF({value}) = 'VARCHAR'"


class _Postgres(_WithTranslate):
    max_columns = 1664
    fence = ("OFFSET 0",)

    def is_text(self, value: str) -> str:
        return f"PG_TYPEOF({value})::TEXT IN ('text', 'character varying', 'character')"


class _SQLite(Dialect):
    max_columns = 2000
    fence = ("LIMIT -1 OFFSET 0",)
    translates = True
    greatest_name = "MAX"

    def is_text(self, value: str) -> str:
        return f"TYPEOF({value}) = 'text'"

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


_CLASSES = {
    "duckdb": _DuckDB,
    "postgres": _Postgres,
    "sqlite": _SQLite,
    "teradata": _Teradata,
    "tsql": _TransactSQL,
}


def find_dialect(name: str) -> Dialect:
    """Return the dialect that a user named."""
    known = sorted({dialect.value for dialect in sqlglot.Dialects} - _NOT_SQL)
    if name not in known:
        raise InputError(f"{option('dialect')} takes one of {', '.join(known)}, not {name!r}.")
    return _CLASSES.get(name, Dialect)(name)


def _translation(dialect: Dialect, characters: Mapping[str, str], chr_name: str) -> tuple[str, str]:
    """Return the arguments of TRANSLATE. Characters to remove come last, and are given by code."""
    replaced = {old: new for old, new in characters.items() if new}
    removed = [f"{chr_name}({ord(old)})" for old, new in characters.items() if not new]
    old = " || ".join([dialect.string("".join(replaced)), *removed])
    return old, dialect.string("".join(replaced.values()))


def _halves(items: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    return items[: len(items) // 2], items[len(items) // 2 :]
