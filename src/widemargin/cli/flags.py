"""Declarations of the flags that several commands share."""

from typing import Annotated

from cyclopts import Group, Parameter

from widemargin.io.options import ReadOptions

OUTPUT = Parameter(alias="-o")

Json = Annotated[bool, Parameter(help="Print one JSON object instead of text.", show_default=False)]
Repeated = Annotated[list[str] | None, Parameter(allow_leading_hyphen=True, json_list=False)]
ReadFlags = Annotated[
    ReadOptions,
    Parameter(
        name="*",
        negative_bool="no-",
        negative=None,
        group=Group("If a guess about the file is wrong"),
    ),
]
Cost = Annotated[
    Repeated,
    Parameter(
        help="LABEL=5: misclassifying a row of that true class costs 5, and any other row 1. The "
        "prediction is then the label of least expected cost. May be repeated."
    ),
]
MapLabel = Annotated[
    Repeated,
    Parameter(help="OLD=NEW renames a label, and OLD= leaves its rows out. May be repeated."),
]
Types = Annotated[
    Repeated,
    Parameter(
        name="--type",
        help="COLUMN=number, category, text or date, if the guess is wrong. May be repeated.",
    ),
]
Cluster = Annotated[
    str | None,
    Parameter(help="local, to start Dask workers on this machine, or the address of a scheduler."),
]
Weight = Annotated[str | None, Parameter(help="A column of row weights: how much each row counts.")]
By = Annotated[Repeated, Parameter(help="Also evaluate each group of a column. May be repeated.")]
Keep = Annotated[Repeated, Parameter(help="A column to copy to the output. May be repeated.")]
