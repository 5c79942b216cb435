"""Count the rows of new data that are unlike any in training, and warn of them."""

import logging
from collections import Counter, defaultdict
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from widemargin.core.types import Floats

UnseenKind: TypeAlias = Literal["category", "missing", "number", "text", "empty", "empty row"]

_PHRASES: dict[UnseenKind, str] = {
    "category": "a category not seen in training",
    "missing": "a missing value, which no training row had",
    "number": "a value far outside the training range",
    "text": "a text with no word seen in training",
    "empty": "an empty text",
    "empty row": "an empty text, and the model has no other input",
}
_MAX_TAIL_RATIO = 5
_MAX_EXAMPLES = 3
_MAX_EXAMPLE_LENGTH = 40
# A few short texts of any collection are empty, or consist of rare words alone. Beside other
# columns a text may be optional, and a model does not record how often training had none.
_ORDINARY_SHARES: dict[UnseenKind, float] = {"text": 0.01, "empty row": 0.01, "empty": 0.5}

_log = logging.getLogger(__name__)


class Unseen(NamedTuple):
    """A kind of value that a column never had in training. Counts of these add up over batches."""

    column: str
    kind: UnseenKind
    examples: tuple[str, ...]


def far_limits(low: Floats, high: Floats, medians: Floats, quantiles: Floats) -> Floats:
    """Return three rows of limits for numeric columns, given their training ranges.

    A new value is far out if it is below the first, above the second, or in (0, the third).
    """
    inner_low, inner_high = np.quantile(quantiles, [0.05, 0.95], axis=1)

    def margin(end: Floats, inner: Floats) -> Floats:
        """The training range, or a multiple of it where the tail is long."""
        ratio = (end - medians) / (inner - medians)
        ratio[inner == medians] = np.inf
        return np.asarray((high - low) * ratio.clip(1, _MAX_TAIL_RATIO))

    with np.errstate(all="ignore"):
        # A negative value is suspect, unless the values thin out towards 0.
        floor = np.select([low > 0, low == 0], [low - 2 * (inner_low - low), 0], -np.inf)
        lowest = np.maximum(low - margin(low, inner_low), np.minimum(floor, 0))
        # On a log scale, 1.5 times as far below the minimum as that is below the median.
        smallest = np.where(low > 0, low * (low / medians) ** 1.5, 0)
        highest = high + margin(high, inner_high)
    return np.vstack([lowest, highest, np.minimum(smallest, low / 10)])


def count_rows(
    column: str, kind: UnseenKind, values: pl.Series, is_unseen: NDArray[np.bool_]
) -> Counter[Unseen]:
    """Return the number of marked rows, under a key that has the first few of their values."""
    if not is_unseen.any():
        return Counter()
    examples: tuple[str, ...] = ()
    if kind != "missing":
        first = values.filter(is_unseen).drop_nulls().unique(maintain_order=True)[:_MAX_EXAMPLES]
        examples = tuple(map(_quote, first))
    return Counter({Unseen(column, kind, examples): int(is_unseen.sum())})


def count_empty_texts(texts: pl.Series, *, is_only_input: bool) -> Counter[Unseen]:
    """Return the number of rows that have no text."""
    kind: UnseenKind = "empty row" if is_only_input else "empty"
    return count_rows(texts.name, kind, texts, texts.is_null().to_numpy())


def warn_of_unseen(counts: Counter[Unseen], n_rows: int) -> None:
    """Log one warning for each column and kind of value, given the counts among ``n_rows``."""
    groups = defaultdict(list)
    for unseen in counts:
        groups[unseen.column, unseen.kind].append(unseen)
    for (column, kind), group in groups.items():
        count = sum(counts[unseen] for unseen in group)
        if count <= _ORDINARY_SHARES.get(kind, 0) * n_rows:
            continue
        examples = list(dict.fromkeys(example for unseen in group for example in unseen.examples))
        _log.warning(
            "Column %r: %s %s%s.",
            column,
            "1 row has" if count == 1 else f"{count:,} rows have",
            _PHRASES[kind],
            f" ({', '.join(examples[:_MAX_EXAMPLES])})" if examples else "",
        )


def _quote(value: str | float) -> str:
    return repr(value[:_MAX_EXAMPLE_LENGTH]) if isinstance(value, str) else f"{value:.15g}"
