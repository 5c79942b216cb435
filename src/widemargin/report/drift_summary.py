"""Text summaries of drift, for both the terminal and the HTML report."""

from collections.abc import Iterator, Sequence

from widemargin.drift.measure import BinShares, Drift
from widemargin.metrics.stability import MAJOR_SHIFT, MODERATE_SHIFT
from widemargin.report.summary import Fields, TextTable, truncate

_MAX_NAME_LENGTH = 48


def describe_drift(drift: Drift) -> Fields:
    """Return the score's index, the number of columns that shifted, and how to read them."""
    fields = []
    if drift.score_psi is not None and drift.score_chance_psi is not None:
        verdict = _verdict(drift.score_psi, drift.score_chance_psi)
        fields.append(("Score PSI", f"{drift.score_psi:.4f} ({verdict})"))
    if drift.psi:
        n_shifted = sum(
            psi >= max(MODERATE_SHIFT, drift.chance_psi[name]) for name, psi in drift.psi.items()
        )
        verb = "has" if n_shifted == 1 else "have"
        fields.append(("Columns", f"{n_shifted:,} of {len(drift.psi):,} {verb} shifted"))
    limits = f"under {MODERATE_SHIFT} is stable, and from {MAJOR_SHIFT} a major shift"
    fields.append(("PSI", f"the population stability index, against training: {limits}"))
    by_chance = max([drift.score_chance_psi or 0.0, *drift.chance_psi.values()])
    if by_chance > MODERATE_SHIFT:
        fields.append(("", f"with so few rows, chance alone can give {by_chance:.2f}"))
    return fields


def tabulate_drift(drift: Drift) -> Iterator[TextTable]:
    """Yield the columns, the most shifted first, and the bins of the score."""
    if drift.bins:
        rows = [
            [name, f"{psi:.4f}", _verdict(psi, drift.chance_psi[name]), *_cells(_most_grown(bins))]
            for (name, psi), bins in zip(drift.psi.items(), drift.bins.values(), strict=False)
        ]
        title = "Each column"
        if len(rows) < len(drift.psi):
            title = f"The {len(rows)} most shifted columns (drift --json lists them all)"
        yield TextTable(title, ["Column", "PSI", "", "Bin that grew most", "Training", "Now"], rows)
    if drift.score_bins:
        rows = [_cells(one) for one in drift.score_bins]
        yield TextTable("The score", ["Probability or prediction", "Training", "Now"], rows)


def _verdict(psi: float, chance_psi: float) -> str:
    if psi < MODERATE_SHIFT:
        return "stable"
    if psi < chance_psi:
        return "too few rows to tell"
    return "moderate shift" if psi < MAJOR_SHIFT else "major shift"


def _most_grown(bins: Sequence[BinShares]) -> BinShares:
    return max(bins, key=lambda one: one.actual - one.expected)


def _cells(one: BinShares) -> list[str]:
    return [truncate(one.bin, _MAX_NAME_LENGTH), f"{one.expected:.1%}", f"{one.actual:.1%}"]
