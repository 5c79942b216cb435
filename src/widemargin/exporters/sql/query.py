"""Assemble the query: a chain of subqueries from the user's table to the columns of `predict`."""

import csv
from collections.abc import Sequence

import numpy as np

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.exporters.additive import AdditiveScores, additive_scores
from widemargin.exporters.sql.dialects import Dialect, find_dialect
from widemargin.exporters.sql.inputs import SOURCE, Inputs
from widemargin.exporters.sql.outputs import write_outputs
from widemargin.exporters.sql.syntax import Lines, indented, named, number, select, total
from widemargin.exporters.sql.terms import TermWriter
from widemargin.inference.model import TrainedModel
from widemargin.io.table import name_columns


def to_sql(
    model: TrainedModel, dialect_name: str | None, table: str | None, keep: Sequence[str | int]
) -> str:
    """Return one SELECT that gives the columns of `predict` for each row of a table."""
    dialect = find_dialect("duckdb" if dialect_name is None else dialect_name)
    query = _Query(dialect, _table("input" if table is None else table, dialect))
    kept_names = _kept_names(keep)
    kept = [dialect.alias(f"kept{at}", name) for at, name in enumerate(kept_names, 1)]
    inputs = Inputs(model.schema, dialect)
    writer = TermWriter(inputs, dialect)
    sums = _sums(additive_scores(model, "SQL"), writer, dialect)
    scores = [f"score_{at}" for at in range(1, len(sums) + 1)]
    outputs = write_outputs(model.task, scores, dialect)

    copies = [[f"{SOURCE}.{dialect.identifier(name)}"] for name in kept_names]
    query.add("inputs", [*map(named, copies, kept), *inputs.columns] or [["1 AS one"]])
    if writer.bands:
        query.extend("bands", writer.bands)
    query.add("scores", [*([alias] for alias in kept), *map(named, sums, scores)])
    for name, columns in outputs.steps.items():
        query.extend(name, columns)
    names = model.task.table(np.zeros((1, len(scores)))).columns
    names += name_columns([*names, *kept_names])[len(names) :]
    results = [*outputs.columns, *([alias] for alias in kept)]
    return query.finish(list(map(named, results, map(dialect.identifier, names))))


class _Query:
    """A WITH clause, each of whose subqueries reads the one before."""

    def __init__(self, dialect: Dialect, table: str) -> None:
        self._dialect = dialect
        self._source = f"{table} {SOURCE}"
        self._n_columns = 0
        self._lines: Lines = []

    def add(self, name: str, columns: list[Lines]) -> None:
        """Add a subquery of these columns alone."""
        self._add(name, columns, len(columns))

    def extend(self, name: str, columns: list[Lines]) -> None:
        """Add a subquery of the columns so far, and these."""
        self._add(name, [[f"{self._source}.*"], *columns], self._n_columns + len(columns))

    def finish(self, columns: list[Lines]) -> str:
        self._check_width(len(columns))
        return "\n".join([*self._lines, ")", *select(columns, self._source), ""])

    def _add(self, name: str, columns: list[Lines], n_columns: int) -> None:
        self._check_width(n_columns)
        name = f"widemargin_{name}"  # so as not to hide the user's table
        self._lines.append(f"), {name} AS (" if self._lines else f"WITH {name} AS (")
        self._lines += indented([*select(columns, self._source), *self._dialect.fence])
        self._source, self._n_columns = name, n_columns

    def _check_width(self, n_columns: int) -> None:
        if (most := self._dialect.max_columns) and n_columns > most:
            raise InputError(
                f"This query needs {n_columns:,} columns, and {self._dialect.name} allows "
                f"{most:,}. Train on fewer, or give {option('dialect', 'duckdb')}."
            )


def _sums(model: AdditiveScores, writer: TermWriter, dialect: Dialect) -> list[Lines]:
    """Return each score as its intercept plus its terms."""
    terms = [writer.write(term) for term in model.terms]
    return [
        total([[dialect.as_float(number(intercept))], *filter(None, (term[k] for term in terms))])
        for k, intercept in enumerate(model.intercept)
    ]


def _table(name: str, dialect: Dialect) -> str:
    """Return a name such as ``risk.loans`` quoted. A part with a period is in double quotes."""
    parts = next(csv.reader([name], delimiter=".")) if str(name).isprintable() else []
    if not (parts and all(parts)):
        raise InputError(f"{option('table')} takes a name such as risk.loans, not {name!r}.")
    return ".".join(map(dialect.identifier, parts))


def _kept_names(keep: Sequence[str | int]) -> list[str]:
    for name in keep:
        if not (isinstance(name, str) and name):
            raise InputError(f"In SQL, {option('keep')} takes the names of columns, not {name!r}.")
    return list(dict.fromkeys(map(str, keep)))
