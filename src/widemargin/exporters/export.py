"""`export`, which writes a trained model in another format."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from widemargin.core.exceptions import InputError
from widemargin.core.fork import check_polars_works
from widemargin.core.options import option
from widemargin.inference.arguments import Columns, as_columns
from widemargin.inference.model import TrainedModel
from widemargin.io.atomic import replacing


def export(
    model: TrainedModel,
    path: str | os.PathLike[str] | None = None,
    *,
    format: Literal["sql", "onnx"] | None = None,
    dialect: str | None = None,
    table: str | None = None,
    keep: Columns = (),
) -> str | bytes:
    """Return a model as the text of a SQL query or the bytes of an ONNX graph.

    Parameters
    ----------
    model : TrainedModel
        A model of a table of numbers and categories.
    path : path, optional
        Where to write the result as well.
    format : {"sql", "onnx"}, optional
        By default "onnx" if ``path`` ends in ".onnx", and otherwise "sql". The options below
        are for SQL.
    dialect : str, default "duckdb"
        "duckdb", "sqlite", "postgres", or another of SQLGlot's dialects.
    table : str, default "input"
        The table or view that the query reads, such as "loans" or "risk.loans".
    keep : str, int or a list of them
        Columns of the table to copy to the output.
    """
    if not isinstance(model, TrainedModel):
        raise InputError(f"export takes a model from train or load, not a {type(model).__name__}.")
    check_polars_works()
    if format is None:
        format = "onnx" if path is not None and Path(path).suffix.lower() == ".onnx" else "sql"
    exported: str | bytes
    if format == "sql":
        with _needing_extra():
            from widemargin.exporters.sql.query import to_sql
        exported = to_sql(model, dialect, table, as_columns(keep))
    elif format == "onnx":
        given = {"dialect": dialect, "table": table, "keep": as_columns(keep) or None}
        if name := next((name for name in given if given[name] is not None), None):
            raise InputError(f"{option(name)} is for SQL, so leave it out for ONNX.")
        with _needing_extra():
            from widemargin.exporters.onnx.model import to_onnx
        exported = to_onnx(model)
    else:
        raise InputError(f"{option('format')} takes sql or onnx, not {format!r}.")
    if path is not None:
        with replacing(path) as file:
            file.write(exported.encode() if isinstance(exported, str) else exported)
    return exported


def register_onnx_converters() -> None:
    """Let skl2onnx convert the linear and kernel estimators, alone or in a pipeline."""
    with _needing_extra():
        from widemargin.exporters.onnx.converters import register
    register()


@contextmanager
def _needing_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"Export needs {error.name}: pip install 'widemargin[export]'") from error
    except ImportError as error:
        raise InputError(
            f"A library that export needs does not work with the installed {error.name}: {error}. "
            "Upgrade that library, or install the version that it supports."
        ) from error
