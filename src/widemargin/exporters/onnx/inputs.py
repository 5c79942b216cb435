"""The inputs of a graph, one for each column, and how their cells are read."""

import numpy as np
from onnx import ValueInfoProto, helper

from widemargin.core.exceptions import InputError
from widemargin.core.options import option
from widemargin.exporters.onnx.graph import Graph, Tensor, element_type, strings
from widemargin.exporters.onnx.spellings import any_of, level_patterns
from widemargin.io.columns import NO_WORD
from widemargin.io.numerals import MISSING_NUMBERS, MISSING_STRINGS
from widemargin.io.schema import Column
from widemargin.preprocessing.categorical import CategoricalTerms

ROWS = "n_rows"
"""The name of the one dimension of each input and output."""

_NUMBER = r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*"
_NOTHING = r"[^\s\S]"


class Inputs:
    """Vectors of float64, with NaN for missing, or of strings, with a marker such as "" for it.

    A column of numbers and words, such as "undisclosed", is given as strings.
    """

    def __init__(self, graph: Graph, columns: list[Column]) -> None:
        self._graph = graph
        self._numbers: dict[str, Tensor] = {}
        self._strings: dict[str, Tensor] = {}
        self._levels: dict[str, Tensor] = {}
        self.declarations: list[ValueInfoProto] = [self._read(column) for column in columns]

    def numbers(self, name: str) -> Tensor:
        return self._numbers[name]

    def levels(self, category: CategoricalTerms) -> Tensor:
        """Return each row's level in one column, or −1 for a value that training never had."""
        (name,) = category.names
        if name not in self._levels:
            if name in self._strings:
                self._levels[name] = self._match(self._strings[name], category)
            else:
                codes = np.array([float(level or "nan") for level in category.levels])
                self._levels[name] = self._graph.lookup(self._numbers[name], codes)
        return self._levels[name]

    def _read(self, column: Column) -> ValueInfoProto:
        if column.is_date:
            raise InputError(
                f"ONNX cannot express the dates in {column.name!r}. Give them to train as numbers, "
                f"or train with {option('ignore', [column.name])}."
            )
        cells = Tensor(column.name)
        if column.dtype == "string":
            self._strings[column.name] = self._read_strings(cells, column)
        elif column.words:
            self._read_numbers_and_words(cells, column)
        else:
            self._numbers[column.name] = cells
        dtype = object if column.dtype == "string" or column.words else np.float64
        return helper.make_tensor_value_info(column.name, element_type(dtype), [ROWS])

    def _read_strings(self, cells: Tensor, column: Column) -> Tensor:
        if column.is_boolean:
            cells = self._replace(cells, any_of(["0", "0.0"]), "false")
            cells = self._replace(cells, any_of(["1", "1.0"]), "true")
        return self._replace(cells, any_of(MISSING_STRINGS), "")

    def _read_numbers_and_words(self, cells: Tensor, column: Column) -> None:
        graph = self._graph
        numbers_name, words_name = column.input_names
        cells = self._replace(cells, f"(?i){any_of(MISSING_NUMBERS)}", "")
        self._strings[words_name] = self._replace(cells, _NUMBER, NO_WORD)
        # Cast would read "5,000" as 5. Whatever is not understood must make it fail instead.
        is_number = graph.op("RegexFullMatch", cells, pattern=_NUMBER)
        is_known = graph.op("RegexFullMatch", cells, pattern=f"(?i){any_of(['', *column.words])}")
        others = graph.op("Where", is_known, strings("NaN"), strings("unreadable"))
        numerals = graph.op("Where", is_number, cells, others)
        self._numbers[numbers_name] = graph.cast(numerals, np.float64)

    def _replace(self, cells: Tensor, pattern: str, replacement: str) -> Tensor:
        matches = self._graph.op("RegexFullMatch", cells, pattern=pattern)
        return self._graph.op("Where", matches, strings(replacement), cells)

    def _match(self, cells: Tensor, category: CategoricalTerms) -> Tensor:
        """Look up the spellings of training, and try each level's pattern once on each other."""
        graph = self._graph
        exact = graph.lookup(cells, strings(category.levels))
        is_other = graph.op("Less", exact, 0)
        others = graph.op("Where", is_other, cells, strings(""))
        distinct, _, positions = graph.ops("Unique", 3, others)
        distinct = graph.as_column(distinct)
        patterns = level_patterns(category.levels, category.matching)
        numbers = level_patterns([*category.without_units.values()], category.matching)
        for level, number in zip(category.without_units, numbers, strict=True):
            patterns[level] = f"(?:{patterns[level]})|(?:{number})"
        # The first column matches nothing, so ArgMax takes it only if no other is true.
        patterns = [_NOTHING, *patterns]
        matches = [graph.op("RegexFullMatch", distinct, pattern=pattern) for pattern in patterns]
        table = graph.cast(graph.op("Concat", *matches, axis=1), np.uint8)
        found = graph.op("Sub", graph.op("ArgMax", table, axis=1, keepdims=0), 1)
        return graph.op("Where", is_other, graph.op("Gather", found, positions), exact)
